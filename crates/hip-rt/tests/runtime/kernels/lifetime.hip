// A module with a constructor and a destructor.

extern "C" {
__attribute__((device)) unsigned constructed;
__attribute__((device)) unsigned *farewell;
}

__attribute__((device, constructor, optnone, noinline)) void construct() { constructed += 17; }
__attribute__((device, destructor)) void destruct() { if (farewell) *farewell = constructed; }

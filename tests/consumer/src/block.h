constexpr unsigned BLOCK = 256;

/* Somebody else's libamdhip64, for tests of which library a program gets. */
int hipRuntimeGetVersion(int *version) {
  *version = 10000000;
  return 0;
}

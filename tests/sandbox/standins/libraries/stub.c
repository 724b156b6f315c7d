/* A library that only has to be found, and perhaps asked for its version. */
unsigned long FUNCTION(void) { return NUMBER; }

/* A library that only has to be found, and perhaps asked for its version. */
unsigned long FUNCTION(void) { return NUMBER; }

/* The loader must find this function in another library. */
#ifdef IMPORTED
void IMPORTED(void);
void (*imported)(void) = IMPORTED;
#endif

/* A libcuda with one function, which fails with CODE. */
int cuInit(unsigned flags) { return (void)flags, CODE; }

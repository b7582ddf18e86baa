/* The copies are declared with the rest. */
#include "THCTensor.h"

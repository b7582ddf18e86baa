/* The copies are declared with the rest. */
#include "THCStorage.h"

/* Unchecked access to a tensor's elements. Each fastGet is an lvalue. */
#ifndef TH_TENSOR_MACROS_INC
#define TH_TENSOR_MACROS_INC

#define TH_ELEMENT_(t, position) ((t)->storage->data[(t)->storageOffset + (position)])
#define TH_ALONG_(t, dim, index) ((t)->stride[dim] * (index))

#define THTensor_fastGet1d(t, i) TH_ELEMENT_(t, TH_ALONG_(t, 0, i))
#define THTensor_fastGet2d(t, i, j) TH_ELEMENT_(t, TH_ALONG_(t, 0, i) + TH_ALONG_(t, 1, j))
#define THTensor_fastGet3d(t, i, j, k) \
  TH_ELEMENT_(t, TH_ALONG_(t, 0, i) + TH_ALONG_(t, 1, j) + TH_ALONG_(t, 2, k))
#define THTensor_fastGet4d(t, i, j, k, l) \
  TH_ELEMENT_(t, TH_ALONG_(t, 0, i) + TH_ALONG_(t, 1, j) + TH_ALONG_(t, 2, k) + TH_ALONG_(t, 3, l))

#define THTensor_fastSet1d(t, i, value) (THTensor_fastGet1d(t, i) = value)
#define THTensor_fastSet2d(t, i, j, value) (THTensor_fastGet2d(t, i, j) = value)
#define THTensor_fastSet3d(t, i, j, k, value) (THTensor_fastGet3d(t, i, j, k) = value)
#define THTensor_fastSet4d(t, i, j, k, l, value) (THTensor_fastGet4d(t, i, j, k, l) = value)

#endif

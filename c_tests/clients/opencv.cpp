// Tensors built by hand over cv::Mat memory, and taken apart again, as torch-opencv does.
#include "harness.h"

#include <TH/TH.h>
#include <thalloc.h>

#include <opencv2/core.hpp>

namespace {

int mats_released;

// The context is a Mat that keeps the pixels alive. Nothing else is ever asked of this allocator.
THAllocator mat_allocator = {nullptr, nullptr, [](void *mat, void *) {
                               mats_released++;
                               delete static_cast<cv::Mat *>(mat);
                             }};

// Always a byte tensor, whatever the Mat holds; the storage's size counts the Mat's elements.
THByteTensor *wrap(const cv::Mat &mat) {
  auto *t = new THByteTensor();
  t->storage = THByteStorage_newWithDataAndAllocator(mat.data, (ptrdiff_t)mat.step1() * mat.rows,
                                                     &mat_allocator, new cv::Mat(mat));
  t->nDimension = 3;
  t->size = static_cast<long *>(THAlloc(3 * sizeof(long)));
  t->stride = static_cast<long *>(THAlloc(3 * sizeof(long)));
  const long size[] = {mat.rows, mat.cols, mat.channels()};
  const long stride[] = {(long)mat.step1(), mat.channels(), 1};
  memcpy(t->size, size, sizeof size);
  memcpy(t->stride, stride, sizeof stride);
  return t;
}

void move_parts(THFloatTensor *to, THByteTensor *from) {
  THFloatStorage_free(to->storage);
  THFree(to->size);
  THFree(to->stride);
  to->storage = reinterpret_cast<THFloatStorage *>(from->storage);
  to->storageOffset = from->storageOffset;
  to->size = from->size;
  to->stride = from->stride;
  to->nDimension = from->nDimension;
  delete from;
}

cv::Mat gradient(int rows, int columns) {
  cv::Mat_<cv::Vec3f> mat(rows, columns);
  for (int y = 0; y < rows; y++)
    for (int x = 0; x < columns; x++) mat(y, x) = cv::Vec3f(y, x, y + x);
  return mat;
}

} // namespace

CASE(opencv_mat_moves_into_a_tensor_of_another_type) {
  size_t before = th_heap_bytes();
  for (int round = 1; round <= 300; round++) {
    // Targets of every kind, so that each way of recycling a header meets foreign parts.
    THFloatTensor *image = round % 3 == 0   ? THFloatTensor_new()
                           : round % 3 == 1 ? THFloatTensor_newWithSize1d(7)
                                            : THFloatTensor_newWithSize4d(1, 2, 3, 4);
    move_parts(image, wrap(gradient(20, 30)(cv::Rect(5, 0, 10, 20))));
    THFloatTensor *plane = THFloatTensor_newSelect(image, 2, 2);
    THFloatTensor_free(image);
    CHECK_EQ(mats_released, round - 1);

    THFloatTensor *packed = THFloatTensor_newContiguous(plane);
    THFloatTensor_free(plane);
    CHECK_EQ(mats_released, round);
    for (int i = 0; i < 200; i++) CHECK_EQ(THFloatTensor_data(packed)[i], i / 10 + 5 + i % 10);
    THFloatTensor_free(packed);
  }
  CHECK_EQ(th_heap_bytes(), before);
}

CASE(opencv_hand_built_tensor_is_used_and_never_freed) {
  cv::Mat mat(4, 6, CV_8UC3, cv::Scalar(1, 2, 3));
  THByteTensor *image = wrap(mat); // refcount 0, flag 0
  THByteTensor_set3d(image, 3, 5, 1, 200);
  CHECK_EQ(mat.at<cv::Vec3b>(3, 5)[1], 200);
  THByteTensor_unsqueeze1d(image, nullptr, 0); // reallocates the client's arrays

  THFloatTensor *floats = THFloatTensor_newWithSize3d(4, 6, 3);
  THFloatTensor_copyByte(floats, image);
  cv::Scalar sums = cv::sum(cv::Mat(4, 6, CV_32FC3, THFloatTensor_data(floats)));
  CHECK(sums == cv::Scalar(24, 23 * 2 + 200, 72));

  THByteTensor_free(image);
  CHECK_EQ(mats_released, 0);
  CHECK(image->nDimension == 4 && image->size[2] == 6);
  move_parts(floats, image);
  THFloatTensor_free(floats);
  CHECK_EQ(mats_released, 1);
  CHECK_EQ(mat.u->refcount, 1);
}

CASE(opencv_parts_are_stolen_from_a_library_tensor) {
  size_t before = th_heap_bytes();
  for (int round = 0; round < 100; round++) {
    THFloatTensor *donor = THFloatTensor_newWithSize2d(3, 4 + round);
    THFloatTensor parts = *donor;
    donor->size = donor->stride = nullptr;
    donor->storage = nullptr;
    donor->nDimension = 0;
    THFloatTensor_free(donor);

    THFloatTensor *next = THFloatTensor_newWithSize2d(9, 9);
    cv::Mat(9, 9, CV_32F, THFloatTensor_data(next)).setTo(1);
    CHECK(parts.size[0] == 3 && parts.stride[0] == 4 + round);
    CHECK(parts.storage->size == 3 * (4 + round));
    THFloatTensor_free(next);
    THFree(parts.size);
    THFree(parts.stride);
    THFloatStorage_free(parts.storage);
  }
  CHECK_EQ(th_heap_bytes(), before);
}

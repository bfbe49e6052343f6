/* Reads a NumPy .npy file of one vector for each item. */
#pragma once

#include "recommend/vectors.h"

/* Refuses another number of rows, NaN and infinity. Errors name the file. Release with tg_matrix_deinit. */
bool tg_npy_read(const char *path, size_t rows, tg_matrix *matrix, tg_error *err);

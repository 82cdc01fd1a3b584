/* The functions that are the same for every model. */
#pragma once
#include "cuda/gpu/moves.cuh"
#include "cuda/gpu/products.cuh"
#include "cuda/gpu/segments.cuh"
#include "cuda/gpu/sinks.cuh"
#include "cuda/gpu/step.cuh"

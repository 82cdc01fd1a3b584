/* The functions that are the same for every model. */
#pragma once
#include "engine/cuda/gpu/moves.cuh"
#include "engine/cuda/gpu/products.cuh"
#include "engine/cuda/gpu/sinks.cuh"
#include "engine/cuda/gpu/step.cuh"
#include "engine/cuda/gpu/wide.cuh"

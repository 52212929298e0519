// BERT's layers. Tensors are halves, with a row for each token, and sums are floats.
//
// The number of tokens is read from memory, so that one graph serves sentences of any length.
// Every kernel takes blocks of BLOCK work-items, which is one wave or two.
#include <hip/hip_fp16.h>

constexpr int BLOCK = 64, WIDTH = 384, HEAD = 32, MOST_TOKENS = 64;
static_assert(MOST_TOKENS <= BLOCK, "attention has a work-item for each token");

struct Sentence {
  unsigned length, tokens[MOST_TOKENS];
};

enum class Activation { Identity, Gelu };

__device__ float wave_sum(float x) {
  for (int apart = warpSize / 2; apart > 0; apart /= 2) x += __shfl_xor(x, apart);
  return x;
}

__device__ float block_sum(float x) {
  __shared__ float of_wave[2];
  x = wave_sum(x);
  if (warpSize == BLOCK) return x;
  __syncthreads();
  if (threadIdx.x % warpSize == 0) of_wave[threadIdx.x / warpSize] = x;
  __syncthreads();
  return of_wave[0] + of_wave[1];
}

// Layer normalisation of the row whose elements `at` gives.
template <class Row> __device__ void normalize(Row at, const half *weight, const half *bias, half *out) {
  constexpr int EACH = WIDTH / BLOCK;
  float own[EACH], sum = 0, squares = 0;
  for (int i = 0; i < EACH; i++) sum += own[i] = at(i * BLOCK + threadIdx.x);
  float mean = block_sum(sum) / WIDTH;
  for (float x : own) squares += (x - mean) * (x - mean);
  float scale = rsqrtf(block_sum(squares) / WIDTH + 1e-12f);
  for (int i = 0; i < EACH; i++) {
    int column = i * BLOCK + threadIdx.x;
    out[column] = (own[i] - mean) * scale * float(weight[column]) + float(bias[column]);
  }
}

// A block for each token.
__global__ void embed(const Sentence *sentence, const half *words, const half *positions, const half *segment,
                      const half *weight, const half *bias, half *x) {
  if (blockIdx.x >= sentence->length) return;
  const half *word = words + sentence->tokens[blockIdx.x] * WIDTH, *position = positions + blockIdx.x * WIDTH;
  auto at = [=](int i) { return float(word[i]) + float(position[i]) + float(segment[i]); };
  normalize(at, weight, bias, x + blockIdx.x * WIDTH);
}

// A block for each token.
__global__ void add_and_normalize(const Sentence *sentence, const half *change, const half *weight, const half *bias, half *x) {
  if (blockIdx.x >= sentence->length) return;
  int row = blockIdx.x * WIDTH;
  normalize([=](int i) { return float(x[row + i]) + float(change[row + i]); }, weight, bias, x + row);
}

// A block for each output.
__global__ void linear(const Sentence *sentence, const half *x, int inputs, const half *weight, const half *bias,
                       Activation activation, half *y) {
  const half2 *weights = (const half2 *)(weight + blockIdx.x * inputs);
  for (unsigned token = 0; token < sentence->length; token++) {
    const half2 *row = (const half2 *)(x + token * inputs);
    float sum = 0;
    for (int i = threadIdx.x; i < inputs / 2; i += BLOCK) {
      float2 a = __half22float2(row[i]), b = __half22float2(weights[i]);
      sum += a.x * b.x + a.y * b.y;
    }
    sum = block_sum(sum) + float(bias[blockIdx.x]);
    if (activation == Activation::Gelu) sum *= (1 + erff(sum * float(M_SQRT1_2))) / 2;
    if (threadIdx.x == 0) y[token * gridDim.x + blockIdx.x] = sum;
  }
}

// A block for each token and head.
__global__ void attend(const Sentence *sentence, const half *queries, const half *keys, const half *values, half *out) {
  __shared__ float scores[MOST_TOKENS];
  unsigned length = sentence->length, own = threadIdx.x, head = blockIdx.y * HEAD, place = blockIdx.x * WIDTH + head;
  if (blockIdx.x >= length) return;
  if (own < length) {
    float score = 0;
    for (int i = 0; i < HEAD; i++) score += float(queries[place + i]) * float(keys[own * WIDTH + head + i]);
    scores[own] = score * rsqrtf(HEAD);
  }
  __syncthreads();
  if (own >= HEAD) return;
  float best = -INFINITY, total = 0, mixed = 0;
  for (unsigned token = 0; token < length; token++) best = fmaxf(best, scores[token]);
  for (unsigned token = 0; token < length; token++) {
    float share = expf(scores[token] - best);
    total += share, mixed += share * float(values[token * WIDTH + head + own]);
  }
  out[place + own] = mixed / total;
}

// One block. The embedding is the mean of the tokens, scaled to a length of one.
__global__ void pool(const Sentence *sentence, const half *x, float *embedding) {
  float squares = 0;
  for (int i = threadIdx.x; i < WIDTH; i += BLOCK) {
    float sum = 0;
    for (unsigned token = 0; token < sentence->length; token++) sum += float(x[token * WIDTH + i]);
    embedding[i] = sum, squares += sum * sum;
  }
  float scale = rsqrtf(block_sum(squares));
  for (int i = threadIdx.x; i < WIDTH; i += BLOCK) embedding[i] *= scale;
}

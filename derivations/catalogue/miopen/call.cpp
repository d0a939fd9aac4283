// call STEP... makes each step: fp32, fp16 or bf16, which set the type, or conv, norm or lstm.
#include <miopen/miopen.h>

#include <string>
#include <vector>

#include "call.h"

static miopenHandle_t handle;
static miopenDataType_t type = miopenFloat;
static const size_t room = 1 << 26;
static float *a, *b, *c, *work;

static miopenTensorDescriptor_t tensor(std::vector<int> sizes, miopenDataType_t of = type) {
  miopenTensorDescriptor_t made;
  OK(miopenCreateTensorDescriptor(&made));
  OK(miopenSetTensorDescriptor(made, of, sizes.size(), sizes.data(), nullptr));
  return made;
}

static void conv() {
  auto x = tensor({8, 16, 16, 16}), w = tensor({32, 16, 3, 3}), y = tensor({8, 32, 16, 16});
  miopenConvolutionDescriptor_t how;
  miopenConvAlgoPerf_t best;
  int found;
  OK(miopenCreateConvolutionDescriptor(&how));
  OK(miopenInitConvolutionDescriptor(how, miopenConvolution, 1, 1, 1, 1, 1, 1));
  OK(miopenFindConvolutionForwardAlgorithm(handle, x, a, w, b, how, y, c, 1, &found, &best, work,
                                           room, false));
  LAUNCH(miopenConvolutionForward(handle, &one, x, a, w, b, how, best.fwd_algo, &zero, y, c, work,
                                  room));
  OK(miopenFindConvolutionBackwardDataAlgorithm(handle, y, c, w, b, how, x, a, 1, &found, &best,
                                                work, room, false));
  LAUNCH(miopenConvolutionBackwardData(handle, &one, y, c, w, b, how, best.bwd_data_algo, &zero, x,
                                       a, work, room));
  OK(miopenFindConvolutionBackwardWeightsAlgorithm(handle, y, c, x, a, how, w, b, 1, &found, &best,
                                                   work, room, false));
  LAUNCH(miopenConvolutionBackwardWeights(handle, &one, y, c, x, a, how, best.bwd_weights_algo,
                                          &zero, w, b, work, room));
}

static void norm() {
  auto x = tensor({8, 16, 16, 16}), scale = tensor({1, 16, 1, 1}, miopenFloat);
  float alpha = 1, beta = 0;
  LAUNCH(miopenBatchNormalizationForwardTraining(handle, miopenBNSpatial, &alpha, &beta, x, a, x, b,
                                                 scale, c, c, 0.1, c, c, 1e-5, c, c));
  LAUNCH(miopenBatchNormalizationBackward(handle, miopenBNSpatial, &one, &zero, &one, &zero, x, a,
                                          x, b, x, work, scale, c, c, c, 1e-5, c, c));
  LAUNCH(miopenBatchNormalizationForwardInference(handle, miopenBNSpatial, &alpha, &beta, x, a, x,
                                                  b, scale, c, c, c, c, 1e-5));
}

static miopenDropoutDescriptor_t dropout() {
  miopenDropoutDescriptor_t made;
  size_t bytes;
  OK(miopenCreateDropoutDescriptor(&made));
  OK(miopenDropoutGetStatesSize(handle, &bytes));
  LAUNCH(miopenSetDropoutDescriptor(made, handle, 0.5, on_gpu(bytes), bytes, 1, false, false,
                                    MIOPEN_RNG_PSEUDO_XORWOW));
  return made;
}

static void lstm() {
  miopenRNNDescriptor_t net;
  OK(miopenCreateRNNDescriptor(&net));
  OK(miopenSetRNNDescriptor_V2(net, 32, 2, dropout(), miopenRNNlinear, miopenRNNunidirection,
                               miopenLSTM, miopenRNNwithBias, miopenRNNdefault, type));
  std::vector<miopenTensorDescriptor_t> steps(4, tensor({8, 32}));
  auto x = steps.data();
  auto h = tensor({2, 8, 32}), w = tensor({1});
  size_t kept;
  OK(miopenGetRNNParamsDescriptor(handle, net, x[0], w, type));
  OK(miopenGetRNNTrainingReserveSize(handle, net, 4, x, &kept));
  float* reserve = on_gpu(kept);
  LAUNCH(miopenRNNForwardTraining(handle, net, 4, x, a, h, b, h, b, w, c, x, a, h, b, h, b, work,
                                  room, reserve, kept));
  LAUNCH(miopenRNNBackwardData(handle, net, 4, x, a, x, a, h, b, h, b, w, c, h, b, h, b, x, a, h, b,
                               h, b, work, room, reserve, kept));
  LAUNCH(miopenRNNBackwardWeights(handle, net, 4, x, a, h, b, x, a, w, c, work, room, reserve, kept));
}

int main(int count, char** words) {
  OK(miopenCreate(&handle));
  a = on_gpu(), b = on_gpu(), c = on_gpu(), work = on_gpu(room);
  for (const std::string& step : std::vector<std::string>(words + 1, words + count)) {
    if (step == "fp32") type = miopenFloat;
    else if (step == "fp16") type = miopenHalf;
    else if (step == "bf16") type = miopenBFloat16;
    else if (step == "conv") conv();
    else if (step == "norm") norm();
    else if (step == "dropout") dropout();
    else if (step == "lstm") lstm();
    else require(1, step.c_str());
  }
}

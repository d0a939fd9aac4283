// Reads {"centres": [...], "counts": [...], "width": W} and prints the fitted peak as XML.
#include <ATen/core/Tensor.h>
#include <ATen/ops/tensor.h>
#include <cJSON.h>
#include <cminpack.h>
#include <tinyxml2.h>
#ifdef PLOT
#include <png.h>
#endif

#include <algorithm>
#include <cmath>
#include <iostream>
#include <iterator>
#include <vector>

// libcerf's header is for C's complex numbers.
extern "C" double voigt(double x, double sigma, double gamma);

struct Histogram {
  std::vector<double> centres, counts;
  double width;
};

static std::vector<double> numbers(const cJSON* table, const char* key) {
  std::vector<double> values;
  const cJSON* item;
  cJSON_ArrayForEach(item, cJSON_GetObjectItem(table, key)) values.push_back(item->valuedouble);
  return values;
}

// The parameters are the area, the mass and the resolution.
static int residuals(void* data, int bins, int, const double* p, double* result, int) {
  const auto& h = *static_cast<Histogram*>(data);
  for (int i = 0; i < bins; i++) {
    double expected = p[0] * voigt(h.centres[i] - p[1], p[2], h.width / 2);
    result[i] = (h.counts[i] - expected) / std::sqrt(h.counts[i] + 1);
  }
  return 0;
}

#ifdef PLOT
static bool plot(const std::vector<double>& counts, const char* file) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = counts.size();
  image.height = 64;
  double most = *std::max_element(counts.begin(), counts.end());
  std::vector<png_byte> pixels;
  for (int row = image.height; row > 0; row--)
    for (double count : counts) pixels.push_back(count * image.height / most >= row ? 0 : 255);
  return png_image_write_to_file(&image, file, 0, pixels.data(), 0, nullptr);
}
#endif

int main() {
  std::string text(std::istreambuf_iterator<char>(std::cin), {});
  cJSON* input = cJSON_Parse(text.c_str());
  Histogram h{numbers(input, "centres"), numbers(input, "counts"),
              cJSON_GetNumberValue(cJSON_GetObjectItem(input, "width"))};
  int bins = h.counts.size();
  if (bins < 3 || h.centres.size() != h.counts.size()) {
    std::cerr << "fit-peak: the input is not a histogram\n";
    return 2;
  }

  at::Tensor x = at::tensor(h.centres), n = at::tensor(h.counts);
  double events = n.sum().item<double>();
  double p[] = {events * (h.centres[1] - h.centres[0]), x.dot(n).item<double>() / events, 1};
  std::vector<double> rest(bins), work(4 * bins + 15);
  int pivots[3];
  int status = lmdif1(residuals, &h, bins, 3, p, rest.data(), 1e-8, pivots, work.data(), work.size());
  if (status < 1 || status > 3) {
    std::cerr << "fit-peak: the fit does not converge\n";
    return 1;
  }
#ifdef PLOT
  if (!plot(h.counts, "peak.png")) return 1;
#endif

  tinyxml2::XMLPrinter printer(stdout);
  printer.OpenElement("peak");
  printer.PushAttribute("mass", p[1]);
  printer.PushAttribute("resolution", std::abs(p[2]));
  printer.PushAttribute("libcerf", CERF_VERSION);
  printer.CloseElement();
}

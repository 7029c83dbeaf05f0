// The request and the result of each pass, and the functions that run and merge them.
#include "bindings.h"
#include "perpend/pass.h"
#include "records.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

template <class Request, class... Fields>
void bind_request(py::module_& module, const char* name, Fields... fields) {
  bind_record<Request>(module, name, fields...)
      .def_property_readonly("takes_fingerprint",
                             [](const Request& /*request*/) { return Request::kTakesFingerprint; });
}

template <class Result, class... Fields>
void bind_result(py::module_& module, const char* name, Fields... fields) {
  bind_record<Result>(module, name, fields..., PERPEND_FIELD(PassTotals, weight_totals),
                      PERPEND_FIELD(PassTotals, fingerprint));
}

// The Python union of a variant's types. It throws on import if one of them is not bound.
template <class... Types>
py::object union_of(std::type_identity<std::variant<Types...>> /*variant*/) {
  return (py::object(py::type::of<Types>()) | ...);
}

void register_pass_records(py::module_& module) {
  bind_request<SamplePass>(module, "SamplePass", PERPEND_FIELD(SamplePass, ignore_weights));
  bind_result<ColumnSample>(module, "ColumnSample", PERPEND_FIELD(ColumnSample, statistics),
                            PERPEND_FIELD(ColumnSample, greatest_weight));

  bind_request<RangePass>(module, "RangePass");
  bind_result<ColumnRanges>(module, "ColumnRanges", PERPEND_FIELD(ColumnRanges, least),
                            PERPEND_FIELD(ColumnRanges, greatest));

  bind_request<GramPass>(module, "GramPass", PERPEND_FIELD(GramPass, ignore_weights));
  bind_result<GramMatrix>(module, "GramMatrix", PERPEND_FIELD(GramMatrix, products),
                          PERPEND_FIELD(GramMatrix, response_squares),
                          PERPEND_FIELD(GramMatrix, from_nonzeros));

  bind_request<TrianglePass>(module, "TrianglePass", PERPEND_FIELD(TrianglePass, ignore_weights));
  bind_result<TriangularFactor>(module, "TriangularFactor",
                                PERPEND_FIELD(TriangularFactor, triangle),
                                PERPEND_FIELD(TriangularFactor, leftover_squares));

  bind_request<RowsPass>(module, "RowsPass", PERPEND_FIELD(RowsPass, ignore_weights));
  bind_result<DenseRows>(module, "DenseRows", PERPEND_FIELD(DenseRows, rows));

  bind_request<GradientPass>(module, "GradientPass", PERPEND_FIELD(GradientPass, three_floats));
  bind_result<GradientSums>(module, "GradientSums", PERPEND_FIELD(GradientSums, gradients),
                            PERPEND_FIELD(GradientSums, residual_squares));

  bind_request<WhitenedPass>(module, "WhitenedPass");
  bind_result<WhitenedGram>(module, "WhitenedGram", PERPEND_FIELD(WhitenedGram, products));

  bind_request<ScoresPass>(module, "ScoresPass", PERPEND_FIELD(ScoresPass, frequency),
                           PERPEND_FIELD(ScoresPass, power), PERPEND_FIELD(ScoresPass, unit_gap),
                           PERPEND_FIELD(ScoresPass, as_triangle));
  bind_result<ScoreSums>(
      module, "ScoreSums", PERPEND_FIELD(ScoreSums, products),
      PERPEND_FIELD(ScoreSums, squared_errors), PERPEND_FIELD(ScoreSums, unit_leverage_rows),
      PERPEND_FIELD(ScoreSums, max_row_norm), PERPEND_FIELD(ScoreSums, num_saturated_rows));

  bind_request<ClusterPass>(module, "ClusterPass", PERPEND_FIELD(ClusterPass, num_clusters),
                            PERPEND_FIELD(ClusterPass, functions));
  bind_result<ClusterSums>(module, "ClusterSums", PERPEND_FIELD(ClusterSums, scores),
                           PERPEND_FIELD(ClusterSums, sizes), PERPEND_FIELD(ClusterSums, shares));

  bind_request<ClusterStackPass>(module, "ClusterStackPass",
                                 PERPEND_FIELD(ClusterStackPass, num_clusters));
  bind_result<ClusterStacks>(module, "ClusterStacks", PERPEND_FIELD(ClusterStacks, rows),
                             PERPEND_ARRAY(ClusterStacks, clusters));

  bind_request<HacPass>(module, "HacPass", PERPEND_FIELD(HacPass, lags));
  bind_result<HacSums>(module, "HacSums", PERPEND_FIELD(HacSums, lagged_products),
                       PERPEND_FIELD(HacSums, edge_scores));

  bind_request<LevelSumsPass>(module, "LevelSumsPass", PERPEND_FIELD(LevelSumsPass, compensated),
                              PERPEND_FIELD(LevelSumsPass, with_gram));
  bind_result<LevelSums>(module, "LevelSums", PERPEND_FIELD(LevelSums, nodes),
                         PERPEND_FIELD(LevelSums, high), PERPEND_FIELD(LevelSums, low),
                         PERPEND_FIELD(LevelSums, products), PERPEND_FIELD(LevelSums, squares));

  module.attr("Pass") = union_of(std::type_identity<Pass>{});
  module.attr("PassResult") = union_of(std::type_identity<PassResult>{});
}

}  // namespace

void register_passes(py::module_& module) {
  register_pass_records(module);
  module.def("run_pass",
             [](py::handle request, const ScaledModel& model, const HeldData& held, int threads) {
               const auto pass = to_variant<Pass>(request);
               return unlocked(threads, [&](const Execution& run) {
                 return run_pass(pass, model, held.data, run);
               });
             });
  module.def("merge", [](py::handle request, py::handle earlier, py::handle later) {
    return std::visit(
        [&]<class Request>(const Request& pass) {
          using Result = ResultOf<Request>;
          if (!py::isinstance<Result>(earlier) || !py::isinstance<Result>(later)) {
            throw py::type_error("the results are those of another pass");
          }
          Result merged = earlier.cast<const Result&>();
          const auto& next = later.cast<const Result&>();
          unlocked(1, [&](const Execution& run) { merge(pass, merged, next, run); });
          return py::cast(std::move(merged));
        },
        to_variant<Pass>(request));
  });
}

}  // namespace perpend::bindings

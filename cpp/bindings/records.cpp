// The records that describe models and solutions.
#include "records.h"

#include "bindings.h"
#include "perpend/effect_leverage.h"
#include "perpend/effects.h"
#include "perpend/factor.h"
#include "perpend/long_sums.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

void register_models(py::module_& module) {
  bind_record<DataShape>(module, "DataShape", PERPEND_FIELD(DataShape, num_predictors),
                         PERPEND_FIELD(DataShape, num_responses),
                         PERPEND_FIELD(DataShape, intercept), PERPEND_FIELD(DataShape, ones_column))
      .def_property_readonly("num_columns", &DataShape::num_columns);
  bind_record<WeightTotals>(
      module, "WeightTotals", PERPEND_FIELD(WeightTotals, num_rows),
      PERPEND_FIELD(WeightTotals, sum), PERPEND_FIELD(WeightTotals, sum_of_logs),
      PERPEND_FIELD(WeightTotals, least), PERPEND_FIELD(WeightTotals, greatest));
  bind_record<TwoFloatMatrix>(module, "TwoFloats", PERPEND_FIELD(TwoFloatMatrix, high),
                              PERPEND_FIELD(TwoFloatMatrix, low));
  bind_record<ColumnScaling>(module, "ColumnScaling", PERPEND_FIELD(ColumnScaling, scale),
                             PERPEND_FIELD(ColumnScaling, shift),
                             PERPEND_FIELD(ColumnScaling, root_weight_scale));
  bind_record<OrthonormalBasis>(
      module, "OrthonormalBasis", PERPEND_FIELD(OrthonormalBasis, inverse),
      PERPEND_FIELD(OrthonormalBasis, correction), PERPEND_FIELD(OrthonormalBasis, compensated));
  bind_record<ScaledModel>(module, "ScaledModel", PERPEND_FIELD(ScaledModel, scaling),
                           PERPEND_FIELD(ScaledModel, order), PERPEND_FIELD(ScaledModel, coef),
                           PERPEND_FIELD(ScaledModel, basis), PERPEND_FIELD(ScaledModel, effects),
                           PERPEND_FIELD(ScaledModel, effect_leverage));
}

void register_solutions(py::module_& module) {
  py::enum_<Method>(module, "SolveMethod")
      .value("cholesky", Method::cholesky)
      .value("qr", Method::qr)
      .value("svd", Method::svd);
  py::enum_<DependencyPrecision>(module, "DependencyPrecision")
      .value("plain", DependencyPrecision::plain)
      .value("exact", DependencyPrecision::exact)
      .value("optional", DependencyPrecision::optional);
  bind_record<TermStructure>(module, "TermStructure", PERPEND_FIELD(TermStructure, starts),
                             PERPEND_FIELD(TermStructure, categories),
                             PERPEND_FIELD(TermStructure, constant));
  bind_record<Options>(module, "SolveOptions", PERPEND_FIELD(Options, method),
                       PERPEND_FIELD(Options, rank_tolerance), PERPEND_FIELD(Options, minimum_norm),
                       PERPEND_FIELD(Options, free_intercept), PERPEND_FIELD(Options, inference),
                       PERPEND_FIELD(Options, dependencies), PERPEND_FIELD(Options, frequency),
                       PERPEND_FIELD(Options, terms));
  bind_record<FitStatistics>(
      module, "FitStatistics", PERPEND_FIELD(FitStatistics, unit_errors),
      PERPEND_FIELD(FitStatistics, explained_norm), PERPEND_FIELD(FitStatistics, rounding_norm),
      PERPEND_FIELD(FitStatistics, effects), PERPEND_FIELD(FitStatistics, constant),
      PERPEND_FIELD(FitStatistics, mean_effects), PERPEND_FIELD(FitStatistics, basis_error));
  bind_record<Solution>(module, "SolveResult", PERPEND_FIELD(Solution, method),
                        PERPEND_FIELD(Solution, coef), PERPEND_FIELD(Solution, residual_norm),
                        PERPEND_FIELD(Solution, accurate), PERPEND_FIELD(Solution, extreme_weights),
                        PERPEND_FIELD(Solution, inference), PERPEND_FIELD(Solution, weight_totals),
                        PERPEND_FIELD(Solution, fingerprint), PERPEND_FIELD(Solution, model),
                        PERPEND_FIELD(Solution, triangle), PERPEND_FIELD(Solution, norms),
                        PERPEND_FIELD(Solution, independence),
                        PERPEND_FIELD(Solution, dependencies), PERPEND_FIELD(Solution, remainders),
                        PERPEND_FIELD(Solution, slack), PERPEND_FIELD(Solution, rows),
                        PERPEND_FIELD(Solution, absorbed));
  bind_record<QrFactor>(module, "QrFactor", PERPEND_FIELD(QrFactor, shape),
                        PERPEND_FIELD(QrFactor, scaling), PERPEND_FIELD(QrFactor, triangle),
                        PERPEND_FIELD(QrFactor, leftover_squares),
                        PERPEND_FIELD(QrFactor, weight_totals));
  bind_record<ThreeFloatMatrix>(module, "ThreeFloats", PERPEND_FIELD(ThreeFloatMatrix, high),
                                PERPEND_FIELD(ThreeFloatMatrix, middle),
                                PERPEND_FIELD(ThreeFloatMatrix, low));
  bind_record<LongGram>(module, "LongGram", PERPEND_FIELD(LongGram, products),
                        PERPEND_FIELD(LongGram, exponents));
  bind_record<LongSums>(module, "LongSums", PERPEND_FIELD(LongSums, shape),
                        PERPEND_FIELD(LongSums, weighted), PERPEND_FIELD(LongSums, unweighted),
                        PERPEND_FIELD(LongSums, weight_totals));
}

}  // namespace

void register_records(py::module_& module) {
  register_models(module);
  register_solutions(module);
}

}  // namespace perpend::bindings

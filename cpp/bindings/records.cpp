// The core's structs, as immutable, picklable records that are built from keywords.
#include <pybind11/eigen.h>
#include <pybind11/stl.h>

#include "bindings.h"
#include "perpend/factor.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

template <class Record, class Value>
struct Field {
  const char* name;
  Value Record::* member;
};

template <class Record, class Value>
Field<Record, Value> field(const char* name, Value Record::* member) {
  return {name, member};
}

template <class Record, class... Values>
void bind_record(py::module_& module, const char* name, Field<Record, Values>... fields) {
  const auto replace = [=](Record record, const py::dict& changes) {
    std::size_t known = 0;
    const auto set = [&]<class Value>(Field<Record, Value> one) {
      if (!changes.contains(one.name)) return;
      record.*one.member = py::cast<Value>(changes[one.name]);
      ++known;
    };
    (set(fields), ...);
    if (known != changes.size()) throw py::type_error("a record was given an unknown field");
    return record;
  };
  const auto as_dict = [=](const py::object& record) {
    py::dict values;
    ((values[fields.name] = record.attr(fields.name)), ...);
    return values;
  };
  py::class_<Record> type(module, name);
  (type.def_readonly(fields.name, fields.member), ...);
  type.def(py::init([=](const py::kwargs& values) { return replace({}, values); }))
      .def("replace", [=](const Record& record,
                          const py::kwargs& changes) { return replace(record, changes); })
      .def("fields", as_dict)
      .def(py::pickle([=](const py::object& record) { return as_dict(record); },
                      [=](const py::dict& values) { return replace({}, values); }));
}

#define PERPEND_FIELD(Record, name) field(#name, &Record::name)

void register_passes(py::module_& module) {
  py::enum_<PassKind>(module, "PassKind")
      .value("sample", PassKind::sample)
      .value("survey", PassKind::survey)
      .value("gram", PassKind::gram)
      .value("triangle", PassKind::triangle)
      .value("rows", PassKind::rows)
      .value("gradient", PassKind::gradient)
      .value("whitened", PassKind::whitened)
      .value("scores", PassKind::scores)
      .value("clusters", PassKind::clusters)
      .value("hac", PassKind::hac);
  bind_record(module, "Pass", PERPEND_FIELD(Pass, kind), PERPEND_FIELD(Pass, ignore_weights),
              PERPEND_FIELD(Pass, three_floats), PERPEND_FIELD(Pass, frequency),
              PERPEND_FIELD(Pass, as_triangle), PERPEND_FIELD(Pass, power),
              PERPEND_FIELD(Pass, unit_gap), PERPEND_FIELD(Pass, count));
  bind_record(module, "WeightTotals", PERPEND_FIELD(WeightTotals, num_rows),
              PERPEND_FIELD(WeightTotals, sum), PERPEND_FIELD(WeightTotals, sum_of_logs),
              PERPEND_FIELD(WeightTotals, least), PERPEND_FIELD(WeightTotals, greatest));
  bind_record(module, "Partial", PERPEND_FIELD(Partial, values), PERPEND_FIELD(Partial, squares),
              PERPEND_FIELD(Partial, extra), PERPEND_FIELD(Partial, reach),
              PERPEND_FIELD(Partial, weight_totals), PERPEND_FIELD(Partial, fingerprint));
}

void register_models(py::module_& module) {
  bind_record(module, "DataShape", PERPEND_FIELD(DataShape, num_predictors),
              PERPEND_FIELD(DataShape, num_responses), PERPEND_FIELD(DataShape, intercept),
              PERPEND_FIELD(DataShape, ones_column));
  bind_record(module, "TwoFloats", PERPEND_FIELD(TwoFloatMatrix, high),
              PERPEND_FIELD(TwoFloatMatrix, low));
  bind_record(module, "ColumnScaling", PERPEND_FIELD(ColumnScaling, scale),
              PERPEND_FIELD(ColumnScaling, shift), PERPEND_FIELD(ColumnScaling, root_weight_scale));
  bind_record(module, "OrthonormalBasis", PERPEND_FIELD(OrthonormalBasis, inverse),
              PERPEND_FIELD(OrthonormalBasis, correction),
              PERPEND_FIELD(OrthonormalBasis, compensated));
  bind_record(module, "ScaledModel", PERPEND_FIELD(ScaledModel, scaling),
              PERPEND_FIELD(ScaledModel, order), PERPEND_FIELD(ScaledModel, coef),
              PERPEND_FIELD(ScaledModel, basis));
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
  bind_record(module, "SolveOptions", PERPEND_FIELD(Options, method),
              PERPEND_FIELD(Options, rank_tolerance), PERPEND_FIELD(Options, minimum_norm),
              PERPEND_FIELD(Options, free_intercept), PERPEND_FIELD(Options, inference),
              PERPEND_FIELD(Options, dependencies));
  bind_record(module, "FitStatistics", PERPEND_FIELD(FitStatistics, unit_errors),
              PERPEND_FIELD(FitStatistics, explained_norm),
              PERPEND_FIELD(FitStatistics, rounding_norm), PERPEND_FIELD(FitStatistics, effects),
              PERPEND_FIELD(FitStatistics, constant), PERPEND_FIELD(FitStatistics, mean_effects),
              PERPEND_FIELD(FitStatistics, basis_error));
  bind_record(module, "SolveResult", PERPEND_FIELD(Solution, method), PERPEND_FIELD(Solution, coef),
              PERPEND_FIELD(Solution, residual_norm), PERPEND_FIELD(Solution, accurate),
              PERPEND_FIELD(Solution, extreme_weights), PERPEND_FIELD(Solution, inference),
              PERPEND_FIELD(Solution, weight_totals), PERPEND_FIELD(Solution, fingerprint),
              PERPEND_FIELD(Solution, model), PERPEND_FIELD(Solution, triangle),
              PERPEND_FIELD(Solution, norms), PERPEND_FIELD(Solution, independence),
              PERPEND_FIELD(Solution, dependencies), PERPEND_FIELD(Solution, remainders),
              PERPEND_FIELD(Solution, slack), PERPEND_FIELD(Solution, rows));
  bind_record(module, "QrFactor", PERPEND_FIELD(QrFactor, shape), PERPEND_FIELD(QrFactor, scaling),
              PERPEND_FIELD(QrFactor, triangle));
}

}  // namespace

void register_records(py::module_& module) {
  register_passes(module);
  register_models(module);
  register_solutions(module);
}

}  // namespace perpend::bindings

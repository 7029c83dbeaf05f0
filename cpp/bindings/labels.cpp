// Codes columns of labels: integers, Python strings, and text in Arrow's layouts.
#include <pybind11/numpy.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "arrow_stream.h"
#include "bindings.h"
#include "perpend/label_coding.h"

namespace perpend::bindings {
namespace {

namespace py = pybind11;

using CodeArray = py::array_t<std::int32_t>;

std::span<std::int32_t> entries(CodeArray& codes) {
  return {codes.mutable_data(), static_cast<std::size_t>(codes.size())};
}

py::array_t<std::int64_t> to_array(const std::vector<std::int64_t>& values) {
  return py::array_t<std::int64_t>(size_of(values), values.data());
}

template <class Integer>
py::tuple code_array(const py::array_t<Integer, py::array::c_style>& labels) {
  CodeArray codes(labels.size());
  const std::span<std::int32_t> written = entries(codes);
  const std::span<const Integer> read(labels.data(), written.size());
  const IntegerLevels levels =
      unlocked(1, [&](const Execution&) { return code_integers(read, written); });
  const py::object values =
      levels.values.empty() ? py::object(py::none()) : to_array(levels.values);
  return py::make_tuple(codes, values, levels.first, levels.count);
}

// Codes `text_at(0)`, `text_at(1)` and so on, in batches whose views stay in the cache.
template <class TextAt>
void add_texts(TextCoder& coder, std::span<std::int32_t> codes, const TextAt& text_at) {
  std::array<std::string_view, 512> batch;
  for (std::size_t start = 0; start < codes.size(); start += batch.size()) {
    const std::size_t count = std::min(batch.size(), codes.size() - start);
    for (std::size_t i = 0; i < count; ++i) {
      batch[i] = text_at(static_cast<Index>(start + i));
    }
    coder.add(std::span(batch).first(count), codes.subspan(start, count));
  }
}

py::tuple coded_texts(const CodeArray& codes, const TextCoder& coder) {
  return py::make_tuple(codes, py::bytes(coder.joined()), to_array(coder.starts()));
}

// None and NaN are missing. Any other object that is not a string in UTF-8 gives None.
py::object code_strings(const py::array& objects) {
  if (objects.dtype().kind() != 'O' || objects.ndim() != 1) {
    throw std::invalid_argument("the labels must be a vector of objects");
  }
  const auto* const first = static_cast<const char*>(objects.data());
  const Index length = objects.size();
  const Index stride = objects.strides(0);
  const auto object_at = [&](Index row) {
    PyObject* object = nullptr;
    std::memcpy(static_cast<void*>(&object), first + (row * stride), sizeof(PyObject*));
    return object;
  };
  bool all_text = true;
  const auto text_at = [&](Index row) -> std::string_view {
    constexpr Index kLookahead = 16;
    __builtin_prefetch(object_at(std::min(row + kLookahead, length - 1)));
    PyObject* const object = object_at(row);
    if (!all_text || object == nullptr || object == Py_None ||
        (PyFloat_Check(object) && std::isnan(PyFloat_AsDouble(object)))) {
      return {};
    }
    Py_ssize_t size = 0;
    const char* text =
        PyUnicode_CheckExact(object) ? PyUnicode_AsUTF8AndSize(object, &size) : nullptr;
    if (text == nullptr) {
      PyErr_Clear();
      all_text = false;
      return {};
    }
    return {text, static_cast<std::size_t>(size)};
  };
  CodeArray codes(length);
  TextCoder coder;
  add_texts(coder, entries(codes), text_at);
  return all_text ? py::object(coded_texts(codes, coder)) : py::none();
}

py::tuple code_arrow_text(const py::object& column) {
  const py::capsule capsule = column.attr("__arrow_c_stream__")();
  if (capsule.name() == nullptr || std::string_view(capsule.name()) != "arrow_array_stream") {
    throw std::invalid_argument("the labels must export an Arrow stream");
  }
  const ArrowText text(*capsule.get_pointer<ArrowArrayStream>());
  CodeArray codes(text.length());
  std::span<std::int32_t> rest = entries(codes);
  TextCoder coder;
  unlocked(1, [&](const Execution&) {
    for (const ArrowArray& chunk : text.chunks()) {
      const auto length = static_cast<std::size_t>(chunk.length);
      add_texts(coder, rest.first(length), [&](Index row) { return text.at(chunk, row); });
      rest = rest.subspan(length);
    }
  });
  return coded_texts(codes, coder);
}

}  // namespace

void register_labels(py::module_& module) {
  module.def("code_integers", &code_array<std::int64_t>, py::arg().noconvert());
  module.def("code_integers", &code_array<std::int32_t>, py::arg().noconvert());
  module.def("code_strings", &code_strings);
  module.def("code_arrow_text", &code_arrow_text);
}

}  // namespace perpend::bindings

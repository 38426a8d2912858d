#include "compiler/import/onnx/text_model.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include "compiler/import/onnx/text_model.pb.h"

namespace ingot::onnx {
namespace {

namespace protobuf = google::protobuf;

constexpr int kMaxTextDepth = 100;  // As in a binary file.

struct FirstError : protobuf::io::ErrorCollector {
  void AddError(int line, int column, const std::string& message) override {
    if (text.empty()) text = fmt::format("{}:{}: {:.200}", line + 1, column + 1, message);
  }
  std::string text;
};

}  // namespace

Bytes binaryFromTextProto(const Source& source) {
  text::Model model;
  FirstError error;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxTextDepth);
  if (!parser.ParseFromString(std::string(source.bytes.text()), &model))
    fail("{}:{} (read as ONNX in protobuf's text format)", source.name, error.text);
  return Bytes::holding(model.SerializeAsString());
}

Bytes binaryFromJson(const Source& source) {
  text::Model model;
  const auto status = protobuf::util::JsonStringToMessage(std::string(source.bytes.text()), &model);
  if (const std::string message(status.message()); !status.ok())
    fail("{}: {:.200} (read as ONNX in JSON)", source.name, message.substr(0, message.find('\n')));
  return Bytes::holding(model.SerializeAsString());
}

}  // namespace ingot::onnx

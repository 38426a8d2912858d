// A parsed ONNX file, whose weights stay where they are: in the file, or in its external data.
#pragma once

#include "compiler/import/onnx/model.pb.h"
#include "compiler/import/source.h"
#include "format/host_tensor.h"

namespace ingot::onnx {

class ModelFile {
 public:
  explicit ModelFile(const Source& source);

  const proto::Model& model() const { return model_; }
  HostTensor read(const proto::Tensor& tensor);
  HostTensor read(const proto::SparseTensor& tensor);

 private:
  Bytes externalBytes(const proto::Tensor& tensor, size_t size);

  const Source& source_;
  proto::Model model_;
  std::map<std::string, Bytes> externalFiles_;
};

}  // namespace ingot::onnx

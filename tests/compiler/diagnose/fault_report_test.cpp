// Plants an internal error in a compilation, and looks at what it leaves.
#include "compiler/diagnose/diagnosis.h"
#include "compiler/diagnose/reproducer.h"
#include "compiler/pipeline.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class FaultReport : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder); }

  /// Returns the message of a compilation that fails in `stage`.
  std::string failIn(std::string_view stage, const char* fault) try {
    CompileOptions options{.cpu = "generic", .checked = true};
    options.progress = [&](std::string_view now, size_t, size_t) {
      if (now == stage) throw Error(fault);
    };
    compileOrReport(source, options);
    return "no failure";
  } catch (const Error& error) {
    folder =
        llvm::StringRef(error.what()).split("a reproducer is in ").second.split(':').first.str();
    return error.what();
  }

  std::string saved(const char* name) const {
    return std::string(runtime::mapFile(folder / name).text());
  }

  const Source source{"digits.onnx", runtime::mapFile("examples/digits.onnx")};
  fs::path folder;
};

TEST_F(FaultReport, SavesTheProgramWithoutItsWeights) {
  EXPECT_THAT(failIn("planning", "internal error: planted"), HasSubstr("ingot reduce model.json"));
  EXPECT_THAT(saved("report.txt"), HasSubstr("internal error: planted"));
  EXPECT_EQ(saved("flags.txt"), "--device=cpu\n--cpu=generic\n--checked\n");
  EXPECT_THAT(saved("model.json"), HasSubstr("noise"));
  const std::array inputs = {scrambled({2, 7, 5}).toHost()};
  EXPECT_THAT(interpret(readReproducer(saved("model.json")), inputs)[0].shape,
              testing::ElementsAre(2));
}

TEST_F(FaultReport, SavesAModelThatCannotBeImportedAsItIs) {
  failIn("importing", "internal error: planted");
  EXPECT_TRUE(saved("model") == source.bytes.text());
}

TEST_F(FaultReport, LeavesOtherErrorsAlone) {
  EXPECT_EQ(failIn("planning", "the model is wrong"), "the model is wrong");
}

}  // namespace
}  // namespace ingot

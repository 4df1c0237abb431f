/// \file
/// Fills in `Page.html`. Every word of the user's goes through `escape`, or
/// through JSON that the page's script puts only into text nodes.

#include "Views.h"
#include "shoal/Analysis/CostModel.h"
#include "shoal/Runtime/Error.h"
#include "shoal/Support/Sizes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::shoal {
namespace {

using runtime::concat;
using runtime::describeBytes;
using runtime::describeUs;
namespace json = llvm::json;

constexpr StringLiteral pageTemplate =
#include "Page.inc"
    ;

std::string toUtf8(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

std::string escape(StringRef text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printHTMLEscaped(toUtf8(text), stream);
  return escaped;
}

/// The lines that an op came from. An inlined op has those in the callee.
void collectPlaces(Location location, SetVector<FileLineColRange> &places) {
  if (auto place = dyn_cast<FileLineColRange>(location))
    places.insert(place);
  else if (auto call = dyn_cast<CallSiteLoc>(location))
    collectPlaces(call.getCallee(), places);
  else if (auto named = dyn_cast<NameLoc>(location))
    collectPlaces(named.getChildLoc(), places);
  else if (auto fused = dyn_cast<FusedLoc>(location))
    for (Location part : fused.getLocations())
      collectPlaces(part, places);
}

class Sources {
public:
  struct Line {
    std::string place, text;
  };

  explicit Sources(llvm::MemoryBufferRef program) : program(program) {}

  SmallVector<Line> find(Operation *op) {
    SetVector<FileLineColRange> places;
    collectPlaces(op->getLoc(), places);
    SmallVector<Line> found;
    llvm::StringSet<> seen;
    for (FileLineColRange place : places) {
      ArrayRef<StringRef> all = getLines(place.getFilename());
      unsigned number = place.getStartLine();
      StringRef text = number - 1 < all.size() ? all[number - 1].trim() : "";
      std::string name = concat(place.getFilename().str(), ":", number);
      if (seen.insert(name).second)
        found.push_back({toUtf8(name), toUtf8(text.take_front(240))});
    }
    return found;
  }

private:
  /// A page gets passed around, so a location cannot pull just any file into
  /// it.
  ArrayRef<StringRef> getLines(StringRef file) {
    auto [entry, isNew] = lines.try_emplace(file);
    if (!isNew)
      return entry->second;
    if (file == program.getBufferIdentifier())
      program.getBuffer().split(entry->second, '\n');
    else if ((file.ends_with(".py") || file.ends_with(".mlir")) &&
             llvm::sys::fs::is_regular_file(file))
      if (auto buffer = llvm::MemoryBuffer::getFile(file))
        buffers.emplace_back(std::move(*buffer))
            ->getBuffer()
            .split(entry->second, '\n');
    return entry->second;
  }

  llvm::MemoryBufferRef program;
  std::vector<std::unique_ptr<llvm::MemoryBuffer>> buffers;
  llvm::StringMap<SmallVector<StringRef, 0>> lines;
};

std::string printFigures(const runtime::Report &report,
                         const runtime::Report::Prediction &prediction) {
  std::string html;
  auto add = [&](const char *title, const std::string &figure,
                 const std::string &note, bool isBad = false) {
    html += concat(isBad ? "<div class=bad>" : "<div>", "<dt>", title, "<dd>",
                   figure, "<dd>", note, "</div>\n");
  };
  add("Predicted step", describeUs(prediction.stepUs),
      prediction.unknownLoops
          ? "with one iteration of each loop of unknown trip count"
          : "of the slowest replica");
  add("Exposed communication", describeUs(prediction.exposedCommUs),
      concat(std::lround(100 * prediction.exposedCommUs /
                         std::max(prediction.stepUs, 1e-9)),
             "% of the step"));
  add("Launches", report.launches ? concat(*report.launches) : "unknown",
      concat(report.calls.size(), " calls in the program"));
  std::optional<int64_t> memory = prediction.deviceMemoryBytes;
  bool isOver = memory && report.peakBytes > *memory;
  add("Memory of a replica", describeBytes(report.peakBytes),
      memory
          ? (isOver ? "does not fit in " : "fits in ") + describeBytes(*memory)
          : "of which state " + describeBytes(report.stateBytes),
      isOver);
  add("Pool", describeBytes(report.poolBytes),
      "lower bound " + describeBytes(report.poolLowerBoundBytes));
  return html;
}

std::string printCalls(func::FuncOp entry, const runtime::Report &report,
                       const Prediction &prediction, Sources &sources) {
  DenseMap<Operation *, size_t> firstSpans;
  for (auto [index, span] : llvm::enumerate(prediction.spans))
    firstSpans.try_emplace(span.op, index);
  std::string html;
  const runtime::Report::Call *call = report.calls.data();
  entry.walk([&](nccl::Call op) {
    Operation *launch = op;
    while (!nccl::isLaunch(launch))
      launch = launch->getParentOp();
    auto span = firstSpans.find(launch);
    auto cell = [](auto key, const std::string &text) {
      return concat("<td data-key=", key, ">", text);
    };
    double us = call->predictedUs.value_or(0);
    html += concat(
        "<tr",
        span == firstSpans.end() ? "" : concat(" data-span=", span->second),
        ">", cell(call - report.calls.data(), call->op),
        cell(call->bytes, describeBytes(call->bytes)),
        cell(call->groupSize, concat(call->groupSize)),
        cell(call->times.value_or(0), call->times ? concat(*call->times) : "?"),
        cell(us, describeUs(us)),
        cell(call->totalUs(), describeUs(call->totalUs())), "<td>");
    SmallVector<Sources::Line> lines = sources.find(op);
    for (auto [number, line] : llvm::enumerate(lines)) {
      if (number == 2)
        html +=
            concat("<details><summary>", lines.size() - 2, " more</summary>");
      html += concat("<div><code>", escape(line.text), "</code> <span>",
                     escape(line.place), "</span></div>");
    }
    html += lines.size() > 2 ? "</details>\n" : "\n";
    ++call;
  });
  return html;
}

std::string printData(const runtime::Report &report,
                      const Prediction &prediction,
                      ArrayRef<runtime::TraceEvent> events, Sources &sources) {
  json::Array places, spans, stays;
  DenseMap<Location, int64_t> numbers;
  auto place = [&](Operation *op) {
    auto [entry, isNew] = numbers.try_emplace(op->getLoc(), places.size());
    if (isNew) {
      json::Array lines;
      for (const Sources::Line &line : sources.find(op))
        if (lines.size() < 4)
          lines.push_back(json::Array{line.place, line.text});
      places.push_back(std::move(lines));
    }
    return entry->second;
  };
  for (auto [span, event] : llvm::zip_equal(prediction.spans, events))
    spans.push_back(json::Array{span.startUs, span.endUs,
                                event.lane == runtime::Lane::Calls, event.name,
                                event.bytes, place(span.op)});
  for (const Prediction::Stay &stay : prediction.stays)
    stays.push_back(json::Array{stay.startUs, stay.endUs, stay.offset,
                                stay.bytes, place(stay.op)});
  std::string text;
  llvm::raw_string_ostream(text)
      << json::Value(json::Object{{"step", prediction.stepUs},
                                  {"pool", report.poolBytes},
                                  {"bound", report.poolLowerBoundBytes},
                                  {"spans", std::move(spans)},
                                  {"stays", std::move(stays)},
                                  {"places", std::move(places)}});
  // No string may close the element that holds it.
  return llvm::join(llvm::split(text, '<'), "\\u003c");
}

} // namespace

std::string printPage(func::FuncOp entry, const runtime::Manifest &manifest,
                      const Prediction &prediction,
                      ArrayRef<runtime::TraceEvent> events,
                      llvm::MemoryBufferRef source) {
  const runtime::Report &report = manifest.report;
  if (!report.prediction)
    runtime::fail("expected a report with predictions");
  const runtime::Report::Prediction &figures = *report.prediction;
  Sources sources(source);
  llvm::StringMap<std::string> fields{
      {"name", escape(entry.getName())},
      {"machine", concat(manifest.replicas, " &times; ", escape(figures.target),
                         ", ", manifest.backend)},
      {"figures", printFigures(report, figures)},
      {"calls", printCalls(entry, report, prediction, sources)},
      {"data", printData(report, prediction, events, sources)}};
  // One pass over the template alone, so nothing filled in is read as a field.
  std::string page;
  for (StringRef rest = pageTemplate; !rest.empty();) {
    auto [text, field] = rest.split("{{");
    std::tie(field, rest) = field.split("}}");
    page += text;
    page += fields.lookup(field);
  }
  return page;
}

} // namespace mlir::shoal

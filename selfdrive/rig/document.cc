#include "selfdrive/rig/document.h"

#include <pugixml.hpp>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <sstream>

#include "common/text.h"

namespace camwarp {

struct Node::Data {
  enum class Kind { kNull, kScalar, kList, kMap };
  struct Child {
    std::string key;
    int line = 0;
    std::shared_ptr<const Data> value;
  };

  Kind kind = Kind::kNull;
  std::string text;
  std::vector<Child> children;
  size_t depth = 0;  // Of what lies below, through aliases too.
};

namespace {

using Data = Node::Data;
using Kind = Data::Kind;

constexpr size_t kMaxDepth = 64;
constexpr size_t kMaxMergedKeys = 1 << 16;
constexpr size_t kMaxValues = 1 << 20;
// Aliases make a small file stand for a huge one, so what is copied out of the tree has limits of its own.
constexpr size_t kMaxItems = 1 << 16;
constexpr size_t kMaxNumbers = 1024;
constexpr size_t kMaxTextBytes = 1024;
constexpr size_t kMaxKeyBytes = 256;

[[noreturn]] void refuse_too_many_values(std::string_view file) {
  refuse("{} holds more than about {} values, which is the limit; keep only what describes the camera", file,
         kMaxValues);
}

// Text past the limit is refused only if it is read.
Data scalar_of(std::string_view text) { return {Kind::kScalar, std::string(text.substr(0, kMaxTextBytes + 1))}; }

// User text in a message: short, and on one line.
std::string excerpt(std::string_view text) {
  const std::string shown = printable(std::string(text.substr(0, 60)));
  return text.size() > shown.size() ? shown + "..." : shown;
}

// yaml-cpp's own tree keeps repeated keys, knows no merge keys and lets an alias hold itself.
class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(std::string_view file) : file_(file) {}

  std::shared_ptr<const Data> root = std::make_shared<Data>();

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(Data{}, mark.line + 1, anchor); }
  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor, const std::string& text) override {
    add(scalar_of(text), mark.line + 1, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!anchors_.contains(anchor)) refuse("{}:{}: an alias lies inside its own anchor", file_, mark.line + 1);
    attach(anchors_[anchor], mark.line + 1);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Kind::kList, mark.line + 1, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Kind::kMap, mark.line + 1, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Data data;
    int line;
    YAML::anchor_t anchor;
    std::set<std::string> keys;
    std::vector<Data::Child> merged;
  };

  void open(Kind kind, int line, YAML::anchor_t anchor) {
    if (open_.size() == kMaxDepth) refuse("{}:{}: nested more than {} deep", file_, line, kMaxDepth);
    open_.push_back({Data{kind}, line, anchor});
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    for (const Data::Child& child : done.merged) {
      if (done.keys.insert(child.key).second) done.data.children.push_back(child);
    }
    // Freeing a chain of aliases recurses as nesting does.
    for (const Data::Child& child : done.data.children) {
      done.data.depth = std::max(done.data.depth, child.value->depth + 1);
    }
    if (done.data.depth > kMaxDepth) refuse("{}:{}: aliases nested more than {} deep", file_, done.line, kMaxDepth);
    add(std::move(done.data), done.line, done.anchor);
  }

  void add(Data data, int line, YAML::anchor_t anchor) {
    const auto value = std::make_shared<const Data>(std::move(data));
    if (anchor != YAML::NullAnchor) anchors_[anchor] = value;
    attach(value, line);
  }

  void attach(const std::shared_ptr<const Data>& value, int line) {
    if (++values_ > kMaxValues) refuse_too_many_values(file_);
    if (open_.empty()) {
      root = value;
      return;
    }
    Open& parent = open_.back();
    std::vector<Data::Child>& children = parent.data.children;
    if (parent.data.kind == Kind::kList) {
      children.push_back({"", line, value});
    } else if (children.empty() || children.back().value) {
      if (value->text.size() > kMaxKeyBytes)
        refuse("{}:{}: \"{}\" is too long for a key", file_, line, excerpt(value->text));
      if (value->text != "<<" && !parent.keys.insert(value->text).second) {
        refuse("{}:{}: the key \"{}\" is given twice; keep one", file_, line, excerpt(value->text));
      }
      children.push_back({value->text, line});
    } else if (children.back().key == "<<") {
      children.pop_back();
      if (value->kind != Kind::kList) return merge(parent, *value, line);
      for (const Data::Child& item : value->children) merge(parent, *item.value, line);
    } else {
      children.back().value = value;
    }
  }

  void merge(Open& parent, const Data& from, int line) {
    if (from.kind != Kind::kMap) refuse("{}:{}: `<<` takes a map or a list of maps", file_, line);
    if ((merged_keys_ += from.children.size() + 1) > kMaxMergedKeys) {
      refuse("{}:{}: `<<` brings in more than {} keys", file_, line, kMaxMergedKeys);
    }
    parent.merged.insert(parent.merged.end(), from.children.begin(), from.children.end());
  }

  std::string_view file_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, std::shared_ptr<const Data>> anchors_;
  size_t merged_keys_ = 0;
  size_t values_ = 0;
};

// Lines are counted as the walk goes, since pugixml gives only offsets.
struct XmlWalk {
  std::string_view file;
  std::string_view text;
  size_t offset = 0;
  int line = 1;
  size_t values = 0;

  std::shared_ptr<const Data> read(const pugi::xml_node& element, size_t depth) {
    if (depth == kMaxDepth) refuse("{}:{}: nested more than {} deep", file, line, kMaxDepth);
    if (++values > kMaxValues) refuse_too_many_values(file);
    Data data;
    std::string content;
    for (const pugi::xml_node& child : element.children()) {
      if (child.type() != pugi::node_element) {
        content.append(child.value()).append(" ");
        continue;
      }
      const size_t until = std::min(static_cast<size_t>(child.offset_debug()), text.size());
      for (; offset < until; ++offset) line += text[offset] == '\n';
      data.kind = std::string_view(child.name()) == "_" ? Kind::kList : Kind::kMap;
      data.children.push_back({child.name(), line, read(child, depth + 1)});
    }
    if (data.kind == Kind::kNull) {
      for (const std::string_view word : split(content, " \t\r\n\"")) {
        if (++values > kMaxValues) refuse_too_many_values(file);
        data.kind = Kind::kList;
        data.children.push_back({"", line, std::make_shared<Data>(scalar_of(word))});
      }
      if (data.children.size() == 1) return data.children[0].value;
    }
    return std::make_shared<Data>(std::move(data));
  }
};

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < to.size(); ++i) {
      diagonal = std::exchange(row[i + 1], std::min({row[i] + 1, row[i + 1] + 1, diagonal + (letter != to[i])}));
    }
  }
  return row.back();
}

std::string suggestion(std::string_view word, std::span<const std::string_view> names) {
  const std::string lower = lower_case(word.substr(0, 64));
  const auto distance = [&](std::string_view name) {
    // `position` means `position_m`, however many letters the unit takes.
    return std::pair(!name.starts_with(lower) && !lower.starts_with(name), edit_distance(lower, name));
  };
  const std::string_view nearest = *std::ranges::min_element(names, {}, distance);
  const auto [begins_otherwise, edits] = distance(nearest);
  const bool is_far = begins_otherwise && 2 * static_cast<size_t>(edits) > lower.size();
  return is_far ? "." : fmt::format("; did you mean \"{}\"?", nearest);
}

// The parser's own words seldom name these causes.
std::string_view syntax_hint(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kHints = {{
      {"```", " (remove the ``` lines around it)"},
      {"\xC2\xA0", " (it holds non-breaking spaces; make them plain ones)"},
      {" //", " (a comment begins with #, not //)"},
      {"\n\t", " (YAML is indented with spaces, not tabs)"},
  }};
  for (const auto& [sign, hint] : kHints) {
    if (text.find(sign) != std::string_view::npos) return hint;
  }
  return "";
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

Node::Node(std::shared_ptr<const Data> data, std::string file, std::string path, int line)
    : data_(std::move(data)), file_(std::move(file)), path_(std::move(path)), line_(line) {}

Node Node::from_yaml(std::string_view file, std::string_view text, bool* has_more) {
  // yaml-cpp scans a whole [ ] or { } before it reports any of it, and keeps some 300 bytes for each of these marks.
  const auto is_mark = [](char c) { return std::string_view(",:?[]{}&*!#\"'").find(c) != std::string_view::npos; };
  if (static_cast<size_t>(std::ranges::count_if(text, is_mark)) > kMaxValues) refuse_too_many_values(file);
  std::string lines(text);
  // YAML lets a line end in CR alone, which yaml-cpp does not know.
  if (lines.find('\n') == std::string::npos) std::ranges::replace(lines, '\r', '\n');
  std::istringstream stream(lines);
  try {
    YAML::Parser parser(stream);
    TreeBuilder first(file), second(file);
    parser.HandleNextDocument(first);
    if (has_more) *has_more = parser.HandleNextDocument(second) && second.root->kind != Kind::kNull;
    return {first.root, std::string(file), "", 0};
  } catch (const YAML::Exception& error) {
    refuse("{}:{}: cut short or not valid YAML or JSON: {}{}", file, error.mark.line + 1, excerpt(error.msg),
           syntax_hint(text));
  }
}

Node Node::from_xml(std::string_view file, std::string_view text) {
  pugi::xml_document document;
  if (const auto result = document.load_buffer(text.data(), text.size()); !result) {
    refuse("{}:{}: cut short or not valid XML: {}", file, std::ranges::count(text.substr(0, result.offset), '\n') + 1,
           result.description());
  }
  return {XmlWalk{file, text}.read(document.document_element(), 0), std::string(file), "", 0};
}

Node Node::of_text(std::string_view origin, std::string_view text) {
  return {std::make_shared<Data>(Data{Kind::kScalar, std::string(text)}), std::string(origin), "", 0};
}

Node Node::of_numbers(std::string_view origin, std::span<const double> numbers) {
  Data list = {Kind::kList};
  for (const double number : numbers) list.children.push_back({"", 0, of_text("", fmt::format("{}", number)).data_});
  return {std::make_shared<Data>(std::move(list)), std::string(origin), "", 0};
}

Node Node::of_entries(std::string_view origin, std::span<const Entry> entries) {
  Data map = {Kind::kMap};
  for (const auto& [key, value] : entries) map.children.push_back({key, value.line_, value.data_});
  return {std::make_shared<Data>(std::move(map)), std::string(origin), "", 0};
}

bool Node::is_null() const { return data_->kind == Kind::kNull; }
bool Node::is_scalar() const { return data_->kind == Kind::kScalar; }
bool Node::is_list() const { return data_->kind == Kind::kList; }
bool Node::is_map() const { return data_->kind == Kind::kMap; }
size_t Node::size() const { return data_->children.size(); }

std::string Node::place() const {
  return file_ + (line_ > 0 ? fmt::format(":{}", line_) : "") + (path_.empty() ? "" : ": " + path_);
}

void Node::fail_expecting(std::string_view what) const {
  if (is_scalar()) fail("expected {}, not \"{}\"", what, excerpt(data_->text));
  fail("expected {}, not {}", what, is_null() ? "an empty value" : is_list() ? "a list" : "a map");
}

Node Node::child(std::shared_ptr<const Data> data, std::string_view key, int line) const {
  return {std::move(data), file_, path_ + (path_.empty() || key.empty() ? "" : ".") + excerpt(key), line};
}

const std::string& Node::text() const {
  if (!is_scalar()) fail_expecting("a word");
  if (data_->text.size() > kMaxTextBytes) fail("is longer than {} bytes", kMaxTextBytes);
  return data_->text;
}

double Node::number() const {
  const std::optional<double> value = parse_number(data_->text);
  if (!value || data_->text.size() > kMaxTextBytes) fail_expecting("a finite number");
  return *value;
}

double Node::positive() const {
  if (number() <= 0) fail_expecting("a number above 0");
  return number();
}

int Node::integer(int low, int high) const {
  const std::optional<double> value = parse_number(data_->text);
  if (!value || *value != std::trunc(*value) || *value < low || *value > high) {
    fail_expecting(fmt::format("a whole number from {} to {}", low, high));
  }
  return static_cast<int>(*value);
}

bool Node::boolean() const {
  const std::string word = lower_case(data_->text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word != "false" && word != "no" && word != "off") fail_expecting("true or false");
  return false;
}

std::vector<Node> Node::items() const {
  if (!is_list()) fail_expecting("a list in [ ]");
  if (size() > kMaxItems) fail("has {} items, and the limit is {}", size(), kMaxItems);
  std::vector<Node> result;
  for (const Data::Child& item : data_->children) result.push_back(child(item.value, "", item.line));
  return result;
}

std::vector<double> Node::numbers() const {
  std::vector<double> values;
  for (const Node& item : items()) {
    if (values.size() + item.size() > kMaxNumbers) fail("has more than {} numbers", kMaxNumbers);
    if (!item.is_list()) {
      values.push_back(item.number());
      continue;
    }
    // A matrix may be written row by row.
    for (const Node& inner : item.items()) values.push_back(inner.number());
  }
  return values;
}

std::vector<Node::Entry> Node::entries() const {
  if (!is_map()) fail_expecting("keys and values (`key: value`)");
  if (size() > kMaxItems) fail("has {} keys, and the limit is {}", size(), kMaxItems);
  std::vector<Entry> result;
  for (const Data::Child& entry : data_->children)
    result.push_back({entry.key, child(entry.value, entry.key, entry.line)});
  return result;
}

size_t Node::choice(std::span<const std::string_view> names) const {
  const auto found = std::ranges::find(names, lower_case(data_->text));
  if (found == names.end()) fail_expecting("one of " + listed(names));
  return found - names.begin();
}

std::optional<Node> Node::find(std::string_view key) const {
  const auto found = std::ranges::find(data_->children, key, &Data::Child::key);
  if (!is_map() || found == data_->children.end()) return std::nullopt;
  return child(found->value, key, found->line);
}

Node Node::at(std::string_view key) const {
  if (!is_map()) fail_expecting(fmt::format("keys and values, among them `{}`", key));
  const std::optional<Node> found = find(key);
  if (!found) fail("the key `{}` is missing", key);
  return *found;
}

void Node::allow_keys(const std::vector<std::string_view>& known) const {
  for (const auto& [key, value] : entries()) {
    if (std::ranges::count(known, key) > 0) continue;
    child(data_, "", value.line_)
        .fail("unknown key \"{}\"{} The keys here are {}", excerpt(key), suggestion(key, known), listed(known));
  }
}

}  // namespace camwarp

// A generator turns a recursive walk of a tree into a range that a plain loop can read.
#include <algorithm>
#include <iostream>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <twill/generator.hpp>

namespace {

struct node {
  std::string_view word;
  std::unique_ptr<node> left;
  std::unique_ptr<node> right;
};

std::unique_ptr<node> balanced_tree(std::span<const std::string_view> sorted) {
  if (sorted.empty()) return nullptr;
  const std::size_t middle = sorted.size() / 2;
  auto root = std::make_unique<node>();
  root->word = sorted[middle];
  root->left = balanced_tree(sorted.first(middle));
  root->right = balanced_tree(sorted.subspan(middle + 1));
  return root;
}

using words = twill::generator<std::string_view>;

// An ordinary function: the generator has a stack, so it can yield from any depth.
void walk(const node* tree, words::yielder& yield) {
  if (tree == nullptr) return;
  walk(tree->left.get(), yield);
  yield(tree->word);
  walk(tree->right.get(), yield);
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string_view> given(argv + 1, argv + argc);
  if (given.empty()) given = {"warp", "weft", "loom", "shuttle", "twill"};
  if (given.front() == "--help") {
    std::cout << "Usage: walk_tree [WORD...]\nPuts the words in a search tree, and prints them in order.\n";
    return 0;
  }

  std::ranges::sort(given);
  const std::unique_ptr<node> tree = balanced_tree(given);
  words in_order([&](words::yielder& yield) { walk(tree.get(), yield); });
  for (const std::string_view word : in_order) std::cout << word << '\n';
}

#include "core/programs.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace sim {
namespace {

std::vector<char*> environment_without_preload() {
  std::vector<char*> variables;
  for (char** variable = environ; *variable; ++variable) {
    if (std::strncmp(*variable, "LD_PRELOAD=", 11) != 0) variables.push_back(*variable);
  }
  variables.push_back(nullptr);
  return variables;
}

std::string read_to_end(int descriptor) {
  std::string all;
  char chunk[1024];
  while (const ssize_t count = read(descriptor, chunk, sizeof chunk)) {
    if (count > 0) all.append(chunk, count);
    if (count < 0 && errno != EINTR) break;
  }
  return all;
}

}  // namespace

Output run_program(const std::vector<std::string>& command) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return {false, std::strerror(errno)};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(),
                                 environment_without_preload().data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  const std::string printed = read_to_end(ends[0]);
  close(ends[0]);
  if (error) return {false, std::strerror(error)};

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return {status == 0, printed};
}

}  // namespace sim

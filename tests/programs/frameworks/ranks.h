// Two processes with a socket between them. Make one before the first call of HIP.
#pragma once
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "../../clients/check.h"

class Ranks {
 public:
  Ranks() {
    int ends[2];
    EXPECT(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) && (child_ = fork()) >= 0);
    if (!child_) prctl(PR_SET_PDEATHSIG, SIGKILL);
    socket_ = ends[rank()];
    close(ends[1 - rank()]);
  }

  // Rank 1 ends here.
  ~Ranks() {
    barrier();
    if (!child_) exit(0);
    int status;
    EXPECT(waitpid(child_, &status, 0) == child_ && status == 0);
  }

  int rank() const { return child_ == 0; }

  // Gives the other rank's value.
  template <class T> T exchange(T value) {
    EXPECT(write(socket_, &value, sizeof value) == sizeof value && read(socket_, &value, sizeof value) == sizeof value);
    return value;
  }

  void barrier() { exchange('b'); }

  // Gives a copy of the other rank's descriptor.
  int exchange_descriptor(int descriptor) {
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {};
    char byte = 0;
    iovec payload = {&byte, 1};
    msghdr message = {nullptr, 0, &payload, 1, control, sizeof control, 0};
    cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    EXPECT(sendmsg(socket_, &message, 0) == 1 && recvmsg(socket_, &message, 0) == 1);
    memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    return descriptor;
  }

 private:
  pid_t child_;
  int socket_;
};

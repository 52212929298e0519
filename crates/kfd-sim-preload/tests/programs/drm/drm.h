// <linux/kfd_ioctl.h> includes this, which not every system has, and needs only these types of it.
#include <linux/types.h>

/* Stands in for eth0's driver, because a veth has neither a permanent address nor Wake-on-LAN.
 * Every program on a lab machine loads it through /etc/ld.so.preload. The card's memory is two files, which the
 * lab resets at boot and reads when a magic packet arrives. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/ethtool.h>
#include <linux/netlink.h>
#include <linux/sockios.h>

#define ADDRESS_FILE "/var/lib/nic/permanent-address"
#define WAKE_FILE "/var/lib/nic/wake-on-lan"
#define SUPPORTED (WAKE_PHY | WAKE_UCAST | WAKE_MCAST | WAKE_BCAST | WAKE_MAGIC)

static int fail(int error) {
    errno = error;
    return -1;
}

static int transfer(const char *path, int mode, void *data, ssize_t size) {
    int file = open(path, mode | O_CLOEXEC);
    if (file < 0)
        return fail(EIO);
    ssize_t done = mode == O_RDONLY ? read(file, data, size) : write(file, data, size);
    close(file);
    return done == size ? 0 : fail(EIO);
}

static int wake_on_lan(struct ethtool_wolinfo *wake) {
    if (geteuid() != 0)
        return fail(EPERM);
    if (wake->cmd == ETHTOOL_GWOL) {
        wake->supported = SUPPORTED;
        memset(wake->sopass, 0, sizeof wake->sopass);
        return transfer(WAKE_FILE, O_RDONLY, &wake->wolopts, sizeof wake->wolopts);
    }
    if (wake->wolopts & ~SUPPORTED)
        return fail(EINVAL);
    return transfer(WAKE_FILE, O_WRONLY, &wake->wolopts, sizeof wake->wolopts);
}

static int permanent_address(struct ethtool_perm_addr *address) {
    if (address->size < ETH_ALEN)
        return fail(EOVERFLOW);
    address->size = ETH_ALEN;
    return transfer(ADDRESS_FILE, O_RDONLY, address->data, ETH_ALEN);
}

int ioctl(int file, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    struct ifreq *interface = va_arg(arguments, void *);
    va_end(arguments);

    if (request == SIOCETHTOOL && strncmp(interface->ifr_name, "eth0", IFNAMSIZ) == 0) {
        void *data = interface->ifr_data;
        switch (*(__u32 *)data) {
        case ETHTOOL_GWOL:
        case ETHTOOL_SWOL:
            return wake_on_lan(data);
        case ETHTOOL_GPERMADDR:
            return permanent_address(data);
        }
    }
    return syscall(SYS_ioctl, file, request, interface);
}

/* The ethtool program would ask the kernel through netlink. Without that it falls back on the ioctl. */
int socket(int domain, int type, int protocol) {
    if (domain == AF_NETLINK && protocol == NETLINK_GENERIC && strcmp(program_invocation_short_name, "ethtool") == 0)
        return fail(EPROTONOSUPPORT);
    return syscall(SYS_socket, domain, type, protocol);
}

/* For rte_eth_dev_rx_intr_ctl_q_get_fd. */
#define ALLOW_EXPERIMENTAL_API

#include "nic/pci_nic.h"

#include "nic/address.h"
#include "nic/pci_check.h"
#include "nic/responder.h"
#include "nic/runtime.h"

#include <rte_config.h>

#include <errno.h>
#include <rte_ethdev.h>
#include <rte_flow.h>
#include <sys/param.h>

enum {
    JUMBO_MTU = 9000,
    /* Holds a jumbo frame even after a driver has rounded it down to whole KiB. */
    FRAME_ROOM = 9216,
};

/*
 * This driver offers two queues on every NIC, though most of its NICs never send from the second,
 * and signals frames on the descriptor that DPDK's own thread reads.
 */
static bool is_basic(const struct rte_eth_dev_info *offers)
{
    return strcmp(offers->driver_name, "net_e1000_em") == 0;
}

/* This one fills two rings for each receive queue, and older models want 2^n queues. */
static bool is_vmxnet3(const struct rte_eth_dev_info *offers)
{
    return strcmp(offers->driver_name, "net_vmxnet3") == 0;
}

static unsigned usable_queues(const struct rte_eth_dev_info *offers, unsigned cores)
{
    unsigned queues = MIN(cores, MIN(offers->max_rx_queues, offers->max_tx_queues));
    if (is_basic(offers))
        return 1;
    return is_vmxnet3(offers) ? rte_align32prevpow2(queues) : queues;
}

static struct rte_eth_conf best_settings(const struct rte_eth_dev_info *offers, unsigned queues)
{
    struct rte_eth_conf settings = {
        .rxmode.mtu = MIN(JUMBO_MTU, offers->max_mtu),
        .txmode.offloads = offers->tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM,
        .intr_conf.rxq = !is_basic(offers),
    };
    /* Where steering is refused, this at least spreads the work of handing frames over. */
    uint64_t hashes = offers->flow_type_rss_offloads & RTE_ETH_RSS_UDP;
    if (queues > 1 && hashes) {
        settings.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        settings.rx_adv_conf.rss_conf.rss_hf = hashes;
    }
    return settings;
}

static int start_with(struct pci_nic *nic, const struct port *port,
                      const struct rte_eth_dev_info *offers, const struct rte_eth_conf *settings)
{
    unsigned queues = usable_queues(offers, port->group_size);
    /* Drivers free sent buffers only as they send, so full rings must leave some to send with. */
    unsigned receive_rings = is_vmxnet3(offers) ? 2 : 1;
    struct device_config config = {
        .settings = settings,
        .port = port,
        .stations = port->group_size,
        .queues = queues,
        .ring_size = PCI_RING_FRAMES,
        .driver_buffers = receive_rings * PCI_RING_FRAMES + DEVICE_RECEIVE_FRAMES,
        .send_buffers = PCI_RING_FRAMES + DEVICE_SEND_FRAMES,
        .buffer_size = POOL_BUFFER_OVERHEAD + FRAME_ROOM,
        .checksums =
            settings->txmode.offloads ? DEVICE_CHECKSUMS_OFFLOADED : DEVICE_CHECKSUMS_COMPUTED,
    };
    runtime_take_error();
    int result = device_configure(&nic->device, &config);
    if (result == 0)
        result = device_start(&nic->device);
    if (result < 0)
        return result;
    nic->mtu = settings->rxmode.mtu;
    for (unsigned queue = 0; queue < queues; queue++)
        nic->interrupts[queue] =
            settings->intr_conf.rxq ? rte_eth_dev_rx_intr_ctl_q_get_fd(nic->device.id, queue) : -1;
    return 0;
}

/* A driver does not say beforehand whether it can interrupt, and may overstate its MTU. */
static int start_with_the_best(struct pci_nic *nic, const struct port *port)
{
    struct rte_eth_dev_info offers;
    if (rte_eth_dev_info_get(nic->device.id, &offers) < 0)
        return -EIO;
    struct rte_eth_conf settings = best_settings(&offers, usable_queues(&offers, port->group_size));
    int result = start_with(nic, port, &offers, &settings);
    if (result == -EIO) {
        settings.intr_conf.rxq = 0;
        result = start_with(nic, port, &offers, &settings);
    }
    if (result == -EIO && settings.rxmode.mtu > ETHERMTU) {
        settings.rxmode.mtu = ETHERMTU;
        result = start_with(nic, port, &offers, &settings);
    }
    return result;
}

/* Asks the NIC to put a station's datagrams on its queue. If it refuses, they are handed over. */
static void steer(const struct device *device, int family, unsigned station)
{
    struct rte_flow_item_udp udp = {.hdr.dst_port = htons(device->first_port + station)};
    struct rte_flow_item_udp mask = {.hdr.dst_port = UINT16_MAX};
    struct rte_flow_item pattern[] = {
        {.type = RTE_FLOW_ITEM_TYPE_ETH},
        {.type = family == AF_INET ? RTE_FLOW_ITEM_TYPE_IPV4 : RTE_FLOW_ITEM_TYPE_IPV6},
        {.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &mask},
        {.type = RTE_FLOW_ITEM_TYPE_END},
    };
    struct rte_flow_action_queue queue = {.index = station % device->queues};
    struct rte_flow_action actions[] = {
        {.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &queue},
        {.type = RTE_FLOW_ACTION_TYPE_END},
    };
    struct rte_flow_error refusal;
    rte_flow_create(device->id, &(struct rte_flow_attr){.ingress = 1}, pattern, actions, &refusal);
}

/* Neighbours ask by multicast. A virtual function may join a group, but seldom all of them. */
static void hear_solicitations(const struct device *device, const struct port *port)
{
    struct in6_addr host = address_host(&port->address);
    struct identity group = responder_group(&host);
    struct rte_ether_addr hardware;
    memcpy(&hardware, &group.hardware, sizeof hardware);
    rte_eth_dev_set_mc_addr_list(device->id, &hardware, 1);
    rte_eth_allmulticast_enable(device->id);
}

int pci_nic_start(struct pci_nic *nic, const char *name, const struct port *port,
                  struct port_error error)
{
    struct device *device = &nic->device;
    pthread_mutex_init(&nic->interrupt_lock, NULL);
    if (device_find_hardware(device, name) < 0)
        return pci_explain_unclaimed(name, error);
    int result = start_with_the_best(nic, port);
    if (result == -ENOMEM)
        return pci_explain_memory(port->group_size, error);
    struct rte_ether_addr hardware;
    if (result < 0 || rte_eth_macaddr_get(device->id, &hardware) < 0)
        return port_fail(error, EIO,
                         "cannot start %s (%s): give it back to the kernel, and use the xdp or the "
                         "udp port",
                         name, runtime_take_error());
    memcpy(&nic->hardware, &hardware, sizeof nic->hardware);

    int family = port->address.ss_family;
    if (family == AF_INET6)
        hear_solicitations(device, port);
    for (unsigned station = 0; device->queues > 1 && station < device->stations; station++)
        steer(device, family, station);
    return 0;
}

void pci_nic_interrupt(struct pci_nic *nic, unsigned queue, bool wanted)
{
    pthread_mutex_lock(&nic->interrupt_lock);
    if (wanted)
        rte_eth_dev_rx_intr_enable(nic->device.id, queue);
    else
        rte_eth_dev_rx_intr_disable(nic->device.id, queue);
    pthread_mutex_unlock(&nic->interrupt_lock);
}

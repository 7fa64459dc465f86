// What a switch reads and changes in a frame, which must have at least Ethernet's 60 bytes.
#pragma once

#include "world.h"

class IpPacket {
  public:
    explicit IpPacket(Bytes& frame) : frame(frame) {}

    // Of the addresses and ports. Any other frame than IP's has 0.
    uint64_t hash() const {
        uint64_t sum = 0;
        if (!ipv4 && !ipv6) return sum;
        size_t end = std::min(ip + (ipv6 ? 44 : 24), frame.size());
        for (size_t at = ip + (ipv6 ? 8 : 12); at < end; at++) sum = Dice{sum ^ uint8_t(frame[at])}.next();
        return sum;
    }

    // Sets ECN's "congestion experienced". False if the packet is not ECN-capable.
    bool mark() {
        unsigned bits = ipv6 ? 0x30 : 0x03;
        if ((!ipv4 && !ipv6) || !(frame[ip + 1] & bits)) return false;
        frame[ip + 1] |= bits;
        if (ipv6) return true;
        uint32_t sum = 0;
        for (size_t at = 0; at < 20; at += 2) sum += at == 10 ? 0 : word(ip + at);
        while (sum >> 16) sum = (sum & 0xFFFF) + (sum >> 16);
        frame[ip + 10] = char(~sum >> 8), frame[ip + 11] = char(~sum);
        return true;
    }

  private:
    Bytes& frame;
    size_t ip = word(12) == 0x8100 ? 18 : 14;
    bool ipv4 = word(ip - 2) == 0x0800, ipv6 = word(ip - 2) == 0x86DD;

    unsigned word(size_t at) const { return uint8_t(frame[at]) << 8 | uint8_t(frame[at + 1]); }
};

// The link model: a MAC that paces frames onto a cable, and one that hands them on at the other end.
#pragma once

#include <utility>

#include "ip.h"
#include "world.h"

constexpr size_t SHORTEST_FRAME = 60, FCS_PREAMBLE_GAP = 24;

struct Beat {
    Bytes data;
    bool last;
};

struct FramePins {
    Bus bus;
    Pin data = bus["tdata"], keep = bus["tkeep"], last = bus["tlast"], valid = bus["tvalid"], ready = bus["tready"];
    bool fired() const { return valid.get() && ready.get(); }
};

// Hands on what has arrived, a beat in each cycle. `put` makes a frame arrive now.
struct Receiver : Part {
    FramePins pins;
    std::multimap<uint64_t, Beat> due;
    Beat current{};
    size_t at = 0;
    KNOB(arriving);

    explicit Receiver(Bus bus) : pins{bus} { bus["tuser"].set(0); }

    void arrive(uint64_t when, Beat beat) { arriving += beat.last, due.emplace(when, std::move(beat)); }
    void put(Bytes frame, Time& time) override {
        if (!frame.empty()) arrive(time.next, {std::move(frame), true});
    }

    bool has_beat(uint64_t now) {
        if (current.data.empty() && !due.empty() && due.begin()->first <= now)
            current = std::move(due.extract(due.begin()).mapped());
        return !current.data.empty();
    }
    void consume(size_t bytes) {
        if ((at += bytes) >= current.data.size()) arriving -= current.last, current.data.clear(), at = 0;
    }

    void drive(Time& time) override {
        pins.valid.set(has_beat(time.now));
        if (!pins.valid.get()) return;  // Or there is no core, and a traffic host takes the beats.
        size_t count = std::min(pins.data.size, current.data.size() - at);
        std::memcpy(pins.data.at, &current.data[at], count);
        pins.keep.set(~0ull >> (64 - count)), pins.last.set(current.last && at + count == current.data.size());
    }
    void sample(Time&) override {
        if (pins.fired()) consume(pins.data.size);
    }
};

// One of several ways through a fabric: a switch's queue, and the slowest link behind it. A frame that finds
// over `mark_bytes` waiting gets ECN's mark if it may, and one that does not fit into `queue_bytes` is dropped.
struct FabricPath : Part {
    uint64_t free = 0;
    KNOB(byte_time); KNOB(delay); KNOB(queue_bytes); KNOB(mark_bytes); KNOB(loss);
    KNOB(frames); KNOB(wire_bytes); KNOB(marks); KNOB(drops);

    // Moves `when` on to the frame's coming out at the other end. False if it never does.
    bool pass(Bytes& frame, uint64_t& when, Dice& dice) {
        uint64_t start = std::max(free, when), waiting = (start - when) / byte_time;
        size_t bytes = frame.size() + FCS_PREAMBLE_GAP;
        frames++;
        if (dice.chance(loss) || waiting + bytes > queue_bytes) return drops++, false;
        marks += waiting > mark_bytes && IpPacket(frame).mark();
        free = start + bytes * byte_time, wire_bytes += bytes, when = free + delay;
        return true;
    }
};

// Takes beats while it is no more than `slack` ahead of the wire. Whole frames go to the peer, where chances in
// a million may harm them; or with `cut_through`, each beat does. With `capture`, frames go to `output` too.
// Where there are `paths`, a whole frame takes the one that its addresses and ports hash to.
struct Transmitter : Part {
    FramePins pins;
    Receiver* peer = nullptr;
    std::vector<FabricPath*> paths;
    Bytes frame;
    uint64_t wire_free = 0;
    KNOB(byte_time); KNOB(slack); KNOB(delay); KNOB(cut_through); KNOB(paused); KNOB(capture);
    KNOB(loss); KNOB(duplication); KNOB(corruption); KNOB(reordering); KNOB(jitter);
    KNOB(wire_bytes); KNOB(frames); KNOB(gaps);

    explicit Transmitter(Bus bus) : pins{bus} {}

    bool is_ready(uint64_t now) const { return !paused && wire_free <= now + slack; }

    void send(Beat beat, Time& time) {
        frame += beat.data;
        size_t bytes = beat.data.size();
        if (beat.last) bytes += FCS_PREAMBLE_GAP + std::max(frame.size(), SHORTEST_FRAME) - frame.size();
        wire_free = std::max(wire_free, time.now) + bytes * byte_time;
        wire_bytes += bytes;
        if (peer && cut_through) peer->arrive(time.now + delay, beat);
        if (beat.last) carry(std::exchange(frame, {}), time.dice);
    }

    void drive(Time& time) override { pins.ready.set(is_ready(time.now)); }
    void sample(Time& time) override {
        gaps += !frame.empty() && !pins.valid.get();  // A real MAC could not wait inside a frame.
        if (!pins.fired()) return;
        send({Bytes(pins.data.at, pins.data.at + __builtin_popcountll(pins.keep.get())), pins.last.get() != 0}, time);
    }

  private:
    void carry(Bytes whole, Dice& dice) {
        frames++;
        if (capture) record(whole.size()), output += whole;
        if (!peer || cut_through || dice.chance(loss)) return;
        whole.resize(std::max(whole.size(), SHORTEST_FRAME));
        uint64_t when = wire_free;
        if (!paths.empty() && !paths[IpPacket(whole).hash() % paths.size()]->pass(whole, when, dice)) return;
        for (int copies = 1 + dice.chance(duplication); copies--;) {
            Bytes copy = whole;
            if (dice.chance(corruption)) copy[dice.next() % copy.size()] ^= 1 << dice.next() % 8;
            uint64_t late = dice.chance(reordering) ? dice.next() % (jitter + 1) : 0;
            peer->arrive(when + delay + late, {std::move(copy), true});
        }
    }
};

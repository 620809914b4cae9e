// Numbered values cross two channels, by every kind of send and receive. Each arrives once, and in order.
#include <array>
#include <optional>

#include <twill/channel.hpp>
#include <twill/select.hpp>

#include "failure.hpp"
#include "role.hpp"

namespace soak {
namespace {

constexpr unsigned producers = 3;
constexpr unsigned parcels_each = 400;

struct parcel {
  unsigned producer;
  unsigned number;
  tenant counted;
};

twill::channel<parcel> any_channel(dice& choices) {
  if (choices.one_in(5)) return twill::channel<parcel>(twill::unbounded);
  return twill::channel<parcel>(choices.pick({0U, 0U, 1U, 3U, 100U}));
}

struct post_office {
  explicit post_office(dice& choices) : lanes{any_channel(choices), any_channel(choices)} {}

  ~post_office() {
    for (const auto& row : arrived) {
      for (const bool each : row) require(each, "no value is lost");
    }
    require(parcels_alive == 0, "each value is destroyed once");
  }

  std::atomic<int> parcels_alive{0};
  std::array<twill::channel<parcel>, 2> lanes;
  std::atomic<unsigned> producers_left{producers};
  std::array<std::array<std::atomic<bool>, parcels_each>, producers> arrived{};
};

class producer final : public role {
 public:
  producer(std::shared_ptr<post_office> office, unsigned id)
      : role("producer"), office_(std::move(office)), id_(id) {}

  bool finished() const override { return sent_ == parcels_each; }

  void step(dice& choices) override {
    const auto& lane = office_->lanes[choices.below(2)];
    const auto noted = [this](bool sent) { note_untimed(sent); };
    switch (choices.below(5)) {
      case 0:
        return note(lane.try_send(next()));
      case 1:
        return note(lane.send_for(next(), choices.moment()));
      case 2:
        twill::select(twill::on_send(office_->lanes[0], next(), noted),
                      twill::on_send(office_->lanes[1], next(), noted));
        return;
      default:
        return note_untimed(lane.send(next()));
    }
  }

  twill::task<> async_step(dice& choices) override {
    const auto& lane = office_->lanes[choices.below(2)];
    parcel value = next();
    if (choices.one_in(3)) {
      note(co_await lane.async_send_for(std::move(value), choices.moment()));
    } else {
      note_untimed(co_await lane.async_send(std::move(value)));
    }
  }

 private:
  parcel next() const { return {id_, sent_, tenant(office_->parcels_alive)}; }

  void note_untimed(bool sent) { note(sent ? twill::send_status::sent : twill::send_status::closed); }

  void note(twill::send_status status) {
    require(status != twill::send_status::closed, "a channel stays open until it is closed");
    if (status != twill::send_status::sent || ++sent_ != parcels_each || --office_->producers_left != 0)
      return;
    for (const auto& lane : office_->lanes) lane.close();
  }

  std::shared_ptr<post_office> office_;
  unsigned id_;
  unsigned sent_ = 0;
};

/// Receives from the lanes that are `open`, until they are closed and drained.
class consumer final : public role {
 public:
  consumer(std::shared_ptr<post_office> office, std::array<bool, 2> open)
      : role("consumer"), office_(std::move(office)), open_(open) {}

  bool finished() const override { return !open_[0] && !open_[1]; }

  auto on_lane(unsigned lane) {
    return twill::on_recv(office_->lanes[lane],
                          [this, lane](const std::optional<parcel>& value) { note(lane, value); });
  }

  void step(dice& choices) override {
    const unsigned lane = open_[0] ? 0 : 1;
    if (open_[0] && open_[1]) {
      twill::select(on_lane(0), on_lane(1),
                    twill::on_timeout(choices.moment(), [] {}).when(choices.one_in(3)));
    } else if (choices.one_in(3)) {
      const auto& from = office_->lanes[lane];
      if (const auto value = choices.one_in(2) ? from.try_recv() : from.recv_for(choices.moment()))
        note(lane, value);
    } else {
      note(lane, office_->lanes[lane].recv());
    }
  }

  twill::task<> async_step(dice& choices) override {
    const unsigned lane = open_[0] ? 0 : 1;
    if (open_[0] && open_[1]) {
      co_await twill::async_select(on_lane(0), on_lane(1));
    } else if (choices.one_in(3)) {
      if (const auto value = co_await office_->lanes[lane].async_recv_for(choices.moment()))
        note(lane, value);
    } else {
      note(lane, co_await office_->lanes[lane].async_recv());
    }
  }

 private:
  void note(unsigned lane, const std::optional<parcel>& value) {
    if (!value) {
      require(office_->producers_left.load(relaxed) == 0, "a receive gives nothing only after the close");
      open_[lane] = false;
      return;
    }
    require(!office_->arrived.at(value->producer).at(value->number).exchange(true, relaxed),
            "no value arrives twice");
    require(std::exchange(least_[lane][value->producer], value->number + 1) <= value->number,
            "values keep their order");
  }

  std::shared_ptr<post_office> office_;
  std::array<bool, 2> open_;
  std::array<std::array<unsigned, producers>, 2> least_{};  // The least number that may come next.
};

}  // namespace

void add_channels(cast& roles, dice& choices) {
  const auto office = std::make_shared<post_office>(choices);
  for (unsigned id = 0; id < producers; ++id) roles.push_back(std::make_unique<producer>(office, id));
  for (const std::array<bool, 2> open : {std::array{true, false}, {false, true}, {true, true}}) {
    roles.push_back(std::make_unique<consumer>(office, open));
  }
}

}  // namespace soak

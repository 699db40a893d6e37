//! The link: a storm of changing faults, and then a calm in which every stream has to finish.

use std::time::Duration;

use bsdnet_sim::{Host, Link, LinkConfig, Moderation, Queue};

use crate::dice::Dice;

#[derive(Clone, Debug)]
pub struct Weather {
    /// Each state of the link, its interfaces' MTU, and how long it lasts. The last lasts for ever.
    pub spells: Vec<Spell>,
}

#[derive(Clone, Copy, Debug)]
pub struct Spell {
    pub link: LinkConfig,
    pub mtu: u32,
    lasts: Duration,
}

/// What the hosts can be expected to survive.
pub struct Climate {
    /// The storm is to be over within ten seconds.
    pub brief: bool,
    pub ethernet: bool,
    pub least_mtu: u32,
    /// A host leaves it to the router to fragment. Two flipped bits can then meet in one segment,
    /// which no checksum of 16 bits is sure to notice.
    pub fragments: bool,
}

impl Weather {
    pub fn draw(dice: &mut Dice, climate: &Climate) -> Self {
        let base = hardware(dice).ethernet(climate.ethernet);
        let (mut mtu, mut path_mtu) = (draw_mtu(dice, climate.least_mtu), 65535);
        let mut spells = Vec::new();
        for _ in 0..dice.even(0..=5) {
            if dice.percent(15) {
                mtu = draw_mtu(dice, climate.least_mtu);
            }
            if dice.percent(15) {
                path_mtu = draw_mtu(dice, climate.least_mtu.max(576));
            }
            let link = base
                .mtu(mtu)
                .path_mtu(path_mtu)
                .black_hole(dice.percent(20))
                .up(dice.percent(85))
                .loss(dice.mishap(30))
                .reorder(dice.mishap(30), dice.micros(10..=500_000))
                .duplicate(dice.mishap(20))
                .corrupt(if climate.fragments { 0.0 } else { dice.mishap(10) });
            let longest = if climate.brief { 2_000_000 } else { 2_000_000_000 };
            spells.push(Spell { link, mtu, lasts: dice.micros(5000..=longest) });
        }
        // A stack may have been told to reassemble nothing.
        let link = base.mtu(mtu).path_mtu(if climate.fragments { 65535 } else { path_mtu });
        spells.push(Spell { link, mtu, lasts: Duration::ZERO });
        Self { spells }
    }

    /// Changes `link` as time goes by, and tells `on_mtu` just before each change.
    pub async fn blow(self, clock: Host, link: Link, on_mtu: impl Fn(u32)) {
        for spell in self.spells {
            on_mtu(spell.mtu);
            link.change(|_| spell.link).unwrap();
            clock.sleep(spell.lasts).await;
        }
    }
}

fn draw_mtu(dice: &mut Dice, least: u32) -> u32 {
    if dice.percent(50) { 1500 } else { dice.wide(least..=65535) }
}

fn hardware(dice: &mut Dice) -> LinkConfig {
    let limit = dice.wide(2..=256) as usize;
    let queues =
        [Queue::Device, Queue::DropTail { limit }, Queue::Ecn { limit, threshold: limit / 4 }];
    let mut link = LinkConfig::default()
        .rate(dice.pick(&[1_000_000, 10_000_000, 100_000_000, 10_000_000_000, u64::MAX]))
        // With no delay at all, two SYNs could not cross.
        .delay(dice.pick(&[0, 1, 1, 1]) * dice.micros(10..=200_000) + Duration::from_nanos(1))
        .jitter(dice.pick(&[0, 0, 1]) * dice.micros(1..=20_000))
        .queue(dice.pick(&queues))
        .checksum_offload(dice.percent(50));
    if dice.percent(30) {
        link = link.rx_interrupt(Moderation::after_first(dice.micros(10..=5000)));
    }
    if dice.percent(30) {
        link = link.tx_interrupt(Moderation::after_first(dice.micros(10..=5000)));
    }
    if dice.percent(10) {
        link = link.half_duplex(dice.micros(1..=500), dice.wide(1..=32));
    }
    link
}

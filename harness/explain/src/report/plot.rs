//! Time-sequence plots, and the congestion window and round trip beneath them.

use std::error::Error;
use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::palette::{self, BLUE, BROWN, GREEN, GREY, GRID, INK, PURPLE, RED};
use crate::scene::Vars;
use crate::series::{Extent, Sample, Series, Shade, union};
use crate::story;
use crate::units::{Nanos, decimal, ratio, time, time_unit};

const WIDTH: u32 = 720;
const MAIN_HEIGHT: u32 = 330;
const PANEL_HEIGHT: u32 = 135;
const LEGEND_ROW: u32 = 20;
const LEFT: u32 = 68;
const SHADE_OPACITY: f64 = 0.24;

type Drawn<T = ()> = Result<T, Box<dyn Error>>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// A stretch of one direction of a connection.
pub(super) struct Plot<'a> {
    pub(super) series: &'a Series,
    pub(super) shades: Vec<Shade>,
    pub(super) span: (Nanos, Nanos),
    /// Where the time axis ends, which may be after `span` does.
    pub(super) until: Nanos,
    /// The time that the axis counts from, and the axis's name.
    pub(super) origin: (Nanos, &'a str),
    /// The sequence number that the other axis counts from, and its name.
    pub(super) base: (i64, &'a str),
    /// Add the congestion window and the round trip, if the sender was traced.
    pub(super) panels: bool,
    /// A span to measure with a dimension line.
    pub(super) measured: Option<(Nanos, Nanos)>,
}

/// An axis in a unit that keeps its labels short.
struct Axis {
    range: Range<f64>,
    label: String,
    unit: f64,
}

impl Axis {
    fn new(name: &str, (low, high): (f64, f64), (unit_name, unit): (&str, f64)) -> Self {
        Self { range: low / unit..high / unit, label: format!("{name} ({unit_name})"), unit }
    }

    fn bytes(name: &str, low: f64, high: f64) -> Self {
        let unit = match high {
            ..5e3 => ("bytes", 1.0),
            ..5e6 => ("kB", 1e3),
            ..5e9 => ("MB", 1e6),
            _ => ("GB", 1e9),
        };
        Self::new(name, (low, high + (high - low).max(1.0) * 0.06), unit)
    }
}

enum Key {
    Line(RGBColor),
    Mark(RGBColor),
    Patch(RGBColor),
}

impl Plot<'_> {
    /// The SVG, or `None` if no data was sent.
    pub(super) fn draw(&self) -> Option<String> {
        let extent = self.extent()?;
        let panels = self.panels && self.samples().any(|sample| sample.vars.is_some());
        let keys = self.legend(panels);
        let top = keys.last().map_or(0, |((_, y), ..)| y.cast_unsigned()) + LEGEND_ROW / 2;
        let height = top + MAIN_HEIGHT + if panels { 2 * PANEL_HEIGHT } else { 0 };
        let mut svg = String::new();
        let drawn = (|| -> Drawn {
            let root = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
            root.fill(&WHITE)?;
            draw_legend(&root, &keys)?;
            let body = root.margin(top, 0, 0, 0);
            if panels {
                let areas = body.split_by_breakpoints(
                    [0u32; 0],
                    [MAIN_HEIGHT - 20, MAIN_HEIGHT - 30 + PANEL_HEIGHT],
                );
                self.draw_sequence(&areas[0], extent, false)?;
                self.draw_windows(&areas[1])?;
                self.draw_round_trip(&areas[2])?;
            } else {
                self.draw_sequence(&body, extent, true)?;
            }
            Ok(root.present()?)
        })();
        drawn.ok().map(|()| svg)
    }

    fn samples(&self) -> impl Iterator<Item = &Sample> + Clone {
        self.series.samples.iter().filter(|s| (self.span.0..=self.span.1).contains(&s.at))
    }

    /// The sequence numbers to show. The window's edge is left out if it would dwarf the data.
    fn extent(&self) -> Extent {
        let (low, high) = self.samples().map(|s| union(s.sent, s.resent)).fold(None, union)?;
        let acks = self.samples().filter_map(|sample| sample.acked);
        let low = acks.clone().map(|(ack, _)| ack).fold(low, i64::min);
        let edge = acks.map(|(_, edge)| edge).fold(high, i64::max);
        Some((low, if edge - high <= 2 * (high - low) { edge } else { high }))
    }

    fn time_axis(&self) -> Axis {
        let (origin, name) = self.origin;
        let (start, end) = (self.span.0 as f64 - origin as f64, self.until as f64 - origin as f64);
        let margin = (end - start).max(1e3) * 0.01;
        // A unit that is nearly too small reads better than labels that all begin with "0.".
        Axis::new(name, (start - margin, end + margin), time_unit((end / 2.0) as Nanos))
    }

    fn x(&self) -> impl Fn(Nanos) -> f64 + use<> {
        let (origin, unit) = (self.origin.0 as f64, self.time_axis().unit);
        move |at| (at as f64 - origin) / unit
    }

    /// Axes, grid and shaded stalls.
    fn chart<'a, 'b>(&self, area: &'a Area<'b>, y: &Axis, last: bool) -> Drawn<Chart<'a, 'b>> {
        let (time, x) = (self.time_axis(), self.x());
        let mut chart = ChartBuilder::on(area)
            .margin_top(8)
            .margin_left(6)
            .margin_right(16)
            .y_label_area_size(LEFT)
            .x_label_area_size(if last { 44 } else { 24 })
            .build_cartesian_2d(time.range, y.range.clone())?;
        let label = |value: &f64| decimal(value + 0.0, 4);
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(GREY)
            .x_labels(9)
            .y_labels(if area.dim_in_pixel().1 > 2 * PANEL_HEIGHT { 8 } else { 4 })
            .x_label_formatter(&label)
            .y_label_formatter(&label)
            .label_style(font(16, GREY))
            .axis_desc_style(font(17, INK))
            .x_desc(if last { &time.label } else { "" })
            .y_desc(&y.label)
            .draw()?;
        chart.draw_series(self.shades.iter().map(|shade| {
            let density = ratio(shade.lost, shade.end - shade.start);
            let colour =
                palette::cause(shade.cause).mix((SHADE_OPACITY * density * 1e2).ceil() / 1e2);
            let corners = [(x(shade.start), y.range.start), (x(shade.end), y.range.end)];
            Rectangle::new(corners, colour.filled())
        }))?;
        Ok(chart)
    }

    /// A line that holds each value until the next.
    fn steps(&self, value: impl Fn(&Sample) -> Option<f64>) -> Vec<(f64, f64)> {
        let x = self.x();
        let mut points: Vec<(f64, f64)> = Vec::new();
        let samples = self.series.samples.iter().take_while(|sample| sample.at <= self.span.1);
        for (at, y) in samples.filter_map(|sample| Some((sample.at, value(sample)?))) {
            if at < self.span.0 {
                points.clear();
            }
            let (at, held) = (x(at.max(self.span.0)), points.last().map(|&(_, held)| held));
            if held != Some(y) {
                points.extend(held.map(|held| (at, held)).into_iter().chain([(at, y)]));
            }
        }
        points.extend(points.last().map(|&(_, held)| (x(self.span.1), held)));
        points
    }

    fn draw_sequence(&self, area: &Area<'_>, (low, high): (i64, i64), last: bool) -> Drawn {
        let (base, name) = self.base;
        let axis = Axis::bytes(
            name,
            (low - base) as f64 - (high - low) as f64 * 0.02,
            (high - base) as f64,
        );
        let mut chart = self.chart(area, &axis, last)?;
        let (x, y) = (self.x(), |seq: i64| (seq - base) as f64 / axis.unit);
        let edge = self.steps(|s| s.acked.filter(|acked| acked.1 <= high).map(|acked| y(acked.1)));
        let shown = self.shows_window(high);
        chart.draw_series(shown.then(|| PathElement::new(edge, BROWN.stroke_width(2))))?;
        let acks = self.steps(|sample| sample.acked.map(|(ack, _)| y(ack)));
        chart.draw_series([PathElement::new(acks, GREEN.stroke_width(2))])?;

        let least = (axis.range.end - axis.range.start) / f64::from(MAIN_HEIGHT) * 3.0;
        let mut bars = |extent: fn(&Sample) -> Extent, colour: RGBColor| {
            chart
                .draw_series(self.samples().filter_map(|sample| {
                    let ((from, to), at) = (extent(sample)?, x(sample.at));
                    let ends = [(at, y(from).min(y(to) - least)), (at, y(to))];
                    Some(PathElement::new(ends, colour.stroke_width(3)))
                }))
                .map(drop)
        };
        bars(|sample| sample.sacked, PURPLE)?;
        bars(|sample| sample.sent, BLUE)?;
        bars(|sample| sample.resent, RED)?;
        let resent = self.samples().filter_map(|s| Some((x(s.at), y(s.resent?.0))));
        chart.draw_series(resent.map(|point| Circle::new(point, 3, RED.filled())))?;
        if let Some((start, end)) = self.measured {
            let height = axis.range.end - (axis.range.end - axis.range.start) * 0.1;
            let (left, right, tick) = (x(start), x(end), 2.0 * least);
            let bar = |at| vec![(at, height - tick), (at, height + tick)];
            let lines = [bar(left), vec![(left, height), (right, height)], bar(right)];
            chart.draw_series(lines.map(|line| PathElement::new(line, INK)))?;
            let style = font(18, INK).pos(Pos::new(HPos::Center, VPos::Bottom));
            chart.draw_series([Text::new(
                time(end - start),
                (left.midpoint(right), height),
                style,
            )])?;
        }
        Ok(())
    }

    fn shows_window(&self, high: i64) -> bool {
        self.samples().filter_map(|sample| sample.acked).all(|(_, edge)| edge <= high)
    }

    fn peak(&self, value: fn(&Vars) -> f64) -> f64 {
        self.samples().filter_map(|sample| sample.vars.as_ref().map(value)).fold(1.0, f64::max)
    }

    fn draw_windows(&self, area: &Area<'_>) -> Drawn {
        // Until the handshake ends, cwnd holds a huge placeholder.
        let cwnd =
            |vars: &Vars| if vars.wnd == 0 && vars.rtt == 0 { 0.0 } else { vars.cwnd.into() };
        let flight = |vars: &Vars| vars.flight.into();
        let axis = Axis::bytes("cwnd", 0.0, self.peak(cwnd).max(self.peak(flight)));
        let mut chart = self.chart(area, &axis, false)?;
        let line = |value: fn(&Vars) -> f64| self.steps(|s| Some(value(&s.vars?) / axis.unit));
        chart.draw_series([
            PathElement::new(line(flight), GREY.stroke_width(1)),
            PathElement::new(line(cwnd), INK.stroke_width(2)),
        ])?;
        Ok(())
    }

    fn draw_round_trip(&self, area: &Area<'_>) -> Drawn {
        let peak = self.peak(|vars| vars.rtt as f64).max(1e3);
        let axis = Axis::new("RTT", (0.0, peak * 1.15), time_unit(peak as Nanos));
        let mut chart = self.chart(area, &axis, true)?;
        let line = self.steps(|s| s.vars.filter(|v| v.rtt > 0).map(|v| v.rtt as f64 / axis.unit));
        chart.draw_series([PathElement::new(line, INK.stroke_width(2))])?;
        Ok(())
    }

    /// The keys to what is in the plot, each with its place.
    fn legend(&self, panels: bool) -> Vec<((i32, i32), Key, String)> {
        let any = |extent: fn(&Sample) -> Extent| self.samples().any(|s| extent(s).is_some());
        let window = self.extent().is_some_and(|(_, high)| self.shows_window(high));
        let marks = [
            (true, Key::Mark(BLUE), "data"),
            (any(|sample| sample.resent), Key::Mark(RED), "retransmitted"),
            (any(|sample| sample.sacked), Key::Mark(PURPLE), "SACKed"),
            (true, Key::Line(GREEN), "acknowledged"),
            (window, Key::Line(BROWN), "window's edge"),
            (panels, Key::Line(GREY), "in flight"),
        ];
        let marks = marks.into_iter().filter(|(shown, ..)| *shown);
        let mut causes: Vec<_> = self.shades.iter().map(|shade| shade.cause).collect();
        causes.sort();
        causes.dedup();
        let stalls = causes.into_iter().map(|cause| {
            (Key::Patch(palette::cause(cause)), format!("stall: {}", story::name(cause)))
        });

        let (mut x, mut y) = (LEFT, LEGEND_ROW / 2);
        let place = |(key, text): (Key, String)| {
            let width = 40 + 7 * text.len() as u32;
            if x + width > WIDTH + 20 {
                (x, y) = (LEFT, y + LEGEND_ROW);
            }
            x += width;
            (((x - width).cast_signed(), y.cast_signed()), key, text)
        };
        marks.map(|(_, key, text)| (key, text.to_owned())).chain(stalls).map(place).collect()
    }
}

fn draw_legend(area: &Area<'_>, keys: &[((i32, i32), Key, String)]) -> Drawn {
    for ((x, y), key, text) in keys {
        let (half_width, half_height, colour) = match key {
            Key::Line(colour) => (8, 1, colour.mix(1.0)),
            Key::Mark(colour) => (2, 6, colour.mix(1.0)),
            Key::Patch(colour) => (8, 6, colour.mix(SHADE_OPACITY * 1.3)),
        };
        let corners = [(x + 16 - 2 * half_width, y - half_height), (x + 16, y + half_height)];
        area.draw(&Rectangle::new(corners, colour.filled()))?;
        let style = font(16, INK).pos(Pos::new(HPos::Left, VPos::Center));
        area.draw_text(text, &style, (x + 22, *y))?;
    }
    Ok(())
}

fn font(size: u32, colour: RGBColor) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&colour)
}

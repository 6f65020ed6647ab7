//! One reaction of a mechanism, as its file describes it.

use std::collections::BTreeMap;

use yaml_rust2::Yaml;

use super::units::Units;
use super::{Mechanism, Outcome, field, name, number, shown};

/// A number for each of some species.
pub type Amounts = BTreeMap<usize, f64>;

/// `A T^b exp(-activation / T)`
#[derive(Clone, Copy)]
pub struct Arrhenius {
    pub factor: f64,
    pub exponent: f64,
    pub activation: f64,
}

/// How well each species serves as a third body.
#[derive(Clone, PartialEq)]
pub struct Efficiencies {
    pub default: f64,
    pub others: Amounts,
}

/// `A`, `T3`, `T1` and `T2`.
pub type Troe = [f64; 4];

pub enum Kind {
    Elementary,
    ThreeBody(Efficiencies),
    /// With its rate at low pressure. Without Troe's numbers, it has Lindemann's form.
    Falloff(Efficiencies, Arrhenius, Option<Troe>),
}

pub struct Reaction {
    /// The reactants and the products, and the power of each species in the forward rate.
    pub sides: [Amounts; 2],
    pub orders: Amounts,
    pub is_reversible: bool,
    pub rate: Arrhenius,
    pub kind: Kind,
}

/// One side of an equation.
#[derive(Default)]
struct Side<'a> {
    terms: Vec<(&'a str, f64)>,
    has_third_body: bool,
    /// What stands in `(+M)`.
    collider: Option<&'a str>,
}

impl<'a> Side<'a> {
    fn parse(text: &'a str) -> Outcome<Self> {
        let mut side = Self::default();
        let mut text = text.trim();
        if let Some((rest, collider)) = text.strip_suffix(')').and_then(|open| open.rsplit_once(" (+")) {
            (text, side.collider) = (rest, Some(collider.trim()));
        }
        for term in Vec::from_iter(text.split_whitespace()).split(|&word| word == "+") {
            match *term {
                ["M"] => side.has_third_body = true,
                [species] => side.terms.push((species, 1.0)),
                [count, species] => side.terms.push((species, number(&Yaml::String(count.into()))?)),
                _ => return Err(format!("`{}` is not a species with its coefficient", term.join(" "))),
            }
        }
        Ok(side)
    }
}

impl Arrhenius {
    fn new(entry: &Yaml, key: &str, units: Units, order: f64) -> Outcome<Self> {
        let rate = field(entry, key)?;
        let [factor, exponent, activation] = match rate.as_vec().map(Vec::as_slice) {
            Some([factor, exponent, activation]) => [factor, exponent, activation],
            _ => [field(rate, "A")?, field(rate, "b")?, field(rate, "Ea")?],
        };
        let units = units.within(rate)?;
        let factor = units.rate(factor, order)?;
        if factor < 0.0 && entry["negative-A"].as_bool() != Some(true) {
            return Err("`A` is negative, without `negative-A: true`".into());
        }
        Ok(Self { factor, exponent: number(exponent)?, activation: units.activation(activation)? })
    }
}

fn undeclared(species: &str) -> String {
    format!("the phase has no species `{species}`")
}

/// The numbers in a `mapping` from species. If it `skips`, those that the phase lacks are left out.
fn amounts(mapping: &Yaml, mechanism: &Mechanism, skips: bool) -> Outcome<Amounts> {
    if !mapping.is_hash() && !mapping.is_badvalue() {
        return Err(format!("{} should give a number for each species", shown(mapping)));
    }
    let mut found = Amounts::new();
    for (species, amount) in mapping.as_hash().into_iter().flatten() {
        match mechanism.position(&name(species)?) {
            Some(k) => _ = found.insert(k, number(amount)?),
            None if skips => {}
            None => return Err(undeclared(&name(species)?)),
        }
    }
    Ok(found)
}

impl Reaction {
    /// It is `None` if it has a species that the phase lacks and `skips` says so. The second of those is for third bodies.
    pub fn new(
        equation: &str,
        entry: &Yaml,
        units: Units,
        mechanism: &Mechanism,
        skips: [bool; 2],
    ) -> Outcome<Option<Self>> {
        let arrows = [(" <=> ", true), (" => ", false), (" = ", true)];
        let split =
            arrows.into_iter().find_map(|(arrow, is_reversible)| Some((equation.split_once(arrow)?, is_reversible)));
        let ((left, right), is_reversible) = split.ok_or("there is no `<=>`, `=>` or `=` between spaces")?;
        let [left, right] = [Side::parse(left)?, Side::parse(right)?];
        if (left.has_third_body, left.collider) != (right.has_third_body, right.collider) {
            return Err("the two sides have different third bodies".into());
        }
        let named =
            left.terms.iter().chain(&right.terms).map(|term| term.0).chain(left.collider.filter(|&own| own != "M"));
        if let Some(unknown) = named.into_iter().find(|species| mechanism.position(species).is_none()) {
            return if skips[0] { Ok(None) } else { Err(undeclared(unknown)) };
        }
        let sides = [&left, &right].map(|side| {
            let mut amounts = Amounts::new();
            side.terms.iter().for_each(|&(species, count)| {
                *amounts.entry(mechanism.position(species).expect("it is known")).or_default() += count
            });
            amounts
        });
        let given = amounts(&entry["orders"], mechanism, false)?;
        if is_reversible && !given.is_empty() {
            return Err("only an irreversible reaction may have `orders`".into());
        }
        let orders = Amounts::from_iter(sides[0].clone().into_iter().chain(given));
        let (rate, kind) = Self::rate(entry, &left, units, orders.values().sum(), mechanism, skips[1])?;
        Ok(Some(Self { sides, orders, is_reversible, rate, kind }))
    }

    fn rate(
        entry: &Yaml,
        left: &Side,
        units: Units,
        order: f64,
        mechanism: &Mechanism,
        skips: bool,
    ) -> Outcome<(Arrhenius, Kind)> {
        let rate = |key: &str, order: f64| Arrhenius::new(entry, key, units, order);
        let others = amounts(&entry["efficiencies"], mechanism, skips)?;
        let efficiencies =
            match left.collider.and_then(|own| mechanism.position(own)).filter(|_| left.collider != Some("M")) {
                Some(k) => Efficiencies { default: 0.0, others: [(k, others.get(&k).copied().unwrap_or(1.0))].into() },
                None if entry["default-efficiency"].is_badvalue() => Efficiencies { default: 1.0, others },
                None => Efficiencies { default: number(&entry["default-efficiency"])?, others },
            };
        let unsupported = |kind: &str| Err(format!("the kind `{kind}` is not supported"));
        if let Some(form) = ["SRI", "Tsang"].into_iter().find(|&form| !entry[form].is_badvalue()) {
            return unsupported(form);
        }
        let kind = if entry["type"].is_badvalue() { None } else { Some(name(&entry["type"])?) };
        match (kind.as_deref(), left.has_third_body, left.collider) {
            (Some("falloff"), false, Some(_)) => {
                let troe = &entry["Troe"];
                let part = |key: &str| field(troe, key).and_then(Units::temperature);
                let last = if troe["T2"].is_badvalue() { 0.0 } else { part("T2")? };
                let troe = if troe.is_badvalue() {
                    None
                } else {
                    Some([number(field(troe, "A")?)?, part("T3")?, part("T1")?, last])
                };
                Ok((
                    rate("high-P-rate-constant", order)?,
                    Kind::Falloff(efficiencies, rate("low-P-rate-constant", order + 1.0)?, troe),
                ))
            }
            (None | Some("three-body" | "Arrhenius" | "three-body-Arrhenius"), true, None) => {
                Ok((rate("rate-constant", order + 1.0)?, Kind::ThreeBody(efficiencies)))
            }
            // A third body that is named is a species on both sides like any other.
            (None | Some("elementary" | "Arrhenius" | "three-body" | "three-body-Arrhenius"), false, None) => {
                match efficiencies.others.values().all(|&efficiency| efficiency == 1.0) {
                    true => Ok((rate("rate-constant", order)?, Kind::Elementary)),
                    false => unsupported("efficiencies without M"),
                }
            }
            (None | Some("elementary" | "Arrhenius" | "three-body" | "falloff"), ..) => {
                Err("its `type` does not suit its third body".into())
            }
            (Some(other), ..) => unsupported(other),
        }
    }
}

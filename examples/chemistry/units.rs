//! The units of a mechanism, as Cantera's YAML gives them. Everything is converted to metres, seconds, moles and kelvins.

use yaml_rust2::Yaml;

use super::{ATMOSPHERE, GAS_CONSTANT, Outcome, number, shown};

const AVOGADRO: f64 = 6.022_140_76e23;
const FARADAY: f64 = AVOGADRO * 1.602_176_634e-19;

/// The powers of mass, length, time, quantity and temperature.
type Dimension = [f64; 5];
const LENGTH: Dimension = [0.0, 1.0, 0.0, 0.0, 0.0];
const VOLUME: Dimension = [0.0, 3.0, 0.0, 0.0, 0.0];
const TIME: Dimension = [0.0, 0.0, 1.0, 0.0, 0.0];
const QUANTITY: Dimension = [0.0, 0.0, 0.0, 1.0, 0.0];
const TEMPERATURE: Dimension = [0.0, 0.0, 0.0, 0.0, 1.0];
const FORCE: Dimension = [1.0, 1.0, -2.0, 0.0, 0.0];
const PRESSURE: Dimension = [1.0, -1.0, -2.0, 0.0, 0.0];
const ENERGY: Dimension = [1.0, 2.0, -2.0, 0.0, 0.0];
const MOLAR_ENERGY: Dimension = [1.0, 2.0, -2.0, -1.0, 0.0];

const PREFIXES: [(&str, f64); 10] = [
    ("", 1.0),
    ("G", 1e9),
    ("M", 1e6),
    ("k", 1e3),
    ("h", 1e2),
    ("d", 0.1),
    ("c", 1e-2),
    ("m", 1e-3),
    ("u", 1e-6),
    ("n", 1e-9),
];

#[derive(Clone, Copy)]
struct Unit(f64, Dimension);

impl Unit {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "1" => Self(1.0, [0.0; 5]),
            "g" => Self(1e-3, [1.0, 0.0, 0.0, 0.0, 0.0]),
            "m" => Self(1.0, LENGTH),
            "Angstrom" | "angstrom" | "Å" => Self(1e-10, LENGTH),
            "l" | "L" | "liter" => Self(1e-3, VOLUME),
            "cc" => Self(1e-6, VOLUME),
            "s" => Self(1.0, TIME),
            "min" => Self(60.0, TIME),
            "hr" => Self(3600.0, TIME),
            "mol" | "gmol" | "mole" => Self(1.0, QUANTITY),
            "molec" => Self(AVOGADRO.recip(), QUANTITY),
            "K" => Self(1.0, TEMPERATURE),
            "N" => Self(1.0, FORCE),
            "dyn" => Self(1e-5, FORCE),
            "Pa" => Self(1.0, PRESSURE),
            "bar" => Self(1e5, PRESSURE),
            "atm" => Self(ATMOSPHERE, PRESSURE),
            "J" => Self(1.0, ENERGY),
            "cal" => Self(4.184, ENERGY),
            "erg" => Self(1e-7, ENERGY),
            "eV" => Self(FARADAY / AVOGADRO, ENERGY),
            _ => return None,
        })
    }

    fn times(self, other: Self, power: f64) -> Self {
        Self(self.0 * other.0.powf(power), std::array::from_fn(|k| self.1[k] + power * other.1[k]))
    }

    /// Such as `cm^3/mol/s`.
    fn parse(text: &str) -> Outcome<Self> {
        let (mut unit, mut sign) = (Self(1.0, [0.0; 5]), 1.0);
        for piece in text.split_inclusive(['*', '/']) {
            let factor = piece.trim_end_matches(['*', '/']);
            let (name, power) = factor.split_once('^').unwrap_or((factor, "1"));
            let prefixed = |&(prefix, size): &(&str, f64)| {
                Self::named(name.trim().strip_prefix(prefix)?).map(|own| Self(size * own.0, own.1))
            };
            let (Some(own), Ok(power)) = (PREFIXES.iter().find_map(prefixed), power.trim().parse::<f64>()) else {
                return Err(format!("the unit `{text}` is not known"));
            };
            (unit, sign) = (unit.times(own, sign * power), if piece.ends_with('/') { -1.0 } else { 1.0 });
        }
        Ok(unit)
    }

    fn has(self, dimension: Dimension) -> bool {
        self.1.iter().zip(dimension).all(|(own, wanted)| (own - wanted).abs() < 1e-9)
    }

    /// `value` in its own unit if it has one, as `10 kcal/mol` does, and else in this.
    fn measure(self, value: &Yaml) -> Outcome<Self> {
        let (size, unit) = match value.as_str().and_then(|text| text.trim().split_once(' ')) {
            Some((size, unit)) => (number(&Yaml::String(size.into()))?, Self::parse(unit)?),
            None => (number(value)?, self),
        };
        Ok(Self(size * unit.0, unit.1))
    }

    /// The same, for a `value` that must be of this unit's kind.
    fn convert(self, value: &Yaml) -> Outcome<f64> {
        let found = self.measure(value)?;
        if found.has(self.1) { Ok(found.0) } else { Err(format!("{} has a unit of the wrong kind", shown(value))) }
    }
}

/// Those of a number that names none.
#[derive(Clone, Copy)]
pub struct Units {
    length: Unit,
    time: Unit,
    quantity: Unit,
    pressure: Unit,
    energy: Unit,
    activation: Option<Unit>,
}

impl Units {
    pub const DEFAULT: Self = Self {
        length: Unit(1.0, LENGTH),
        time: Unit(1.0, TIME),
        quantity: Unit(1e3, QUANTITY),
        pressure: Unit(1.0, PRESSURE),
        energy: Unit(1.0, ENERGY),
        activation: None,
    };

    /// Those that hold within a `mapping`, which may have `units` of its own.
    pub fn within(mut self, mapping: &Yaml) -> Outcome<Self> {
        for (kind, name) in mapping["units"].as_hash().into_iter().flatten() {
            let unit = Unit::parse(name.as_str().ok_or_else(|| format!("{} is not a unit", shown(name)))?)?;
            let own = match kind.as_str().unwrap_or_default() {
                "length" => &mut self.length,
                "time" => &mut self.time,
                "quantity" => &mut self.quantity,
                "pressure" => &mut self.pressure,
                "energy" => &mut self.energy,
                "activation-energy" => self.activation.insert(unit),
                "temperature" => &mut Unit(1.0, TEMPERATURE),
                // Nothing that is read has these.
                "mass" | "current" => continue,
                _ => return Err(format!("{} is not a kind of unit", shown(kind))),
            };
            if !unit.has(own.1) || (unit.has(TEMPERATURE) && unit.0 != 1.0) {
                return Err(format!("{} is not a unit of {}", shown(name), shown(kind)));
            }
            *own = unit;
        }
        Ok(self)
    }

    pub fn pressure(&self, value: &Yaml) -> Outcome<f64> {
        self.pressure.convert(value)
    }

    pub fn temperature(value: &Yaml) -> Outcome<f64> {
        Unit(1.0, TEMPERATURE).convert(value)
    }

    /// The rate constant of a reaction of this `order`.
    pub fn rate(&self, value: &Yaml, order: f64) -> Outcome<f64> {
        let concentration = self.quantity.times(self.length, -3.0);
        Unit(1.0, [0.0; 5]).times(self.time, -1.0).times(concentration, 1.0 - order).convert(value)
    }

    /// An activation energy, over the gas constant.
    pub fn activation(&self, value: &Yaml) -> Outcome<f64> {
        let found = self.activation.unwrap_or(self.energy.times(self.quantity, -1.0)).measure(value)?;
        let kinds = [(TEMPERATURE, 1.0), (MOLAR_ENERGY, GAS_CONSTANT), (ENERGY, GAS_CONSTANT / AVOGADRO)];
        let (_, each_kelvin) = kinds
            .into_iter()
            .find(|&(dimension, _)| found.has(dimension))
            .ok_or("the unit of `Ea` is of the wrong kind")?;
        Ok(found.0 / each_kelvin)
    }
}

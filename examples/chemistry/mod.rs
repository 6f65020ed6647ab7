//! Reacting ideal gases, read from Cantera's YAML.

mod kinetics;
mod reaction;
mod units;

use std::io::Read;

pub use kinetics::solver;
use reaction::Reaction;
use units::Units;
use yaml_rust2::yaml::{LoadError, YamlDecoder};
use yaml_rust2::{Yaml, YamlEmitter};

/// In J/mol/K, and in Pa.
const GAS_CONSTANT: f64 = 8.314_462_618_153_24;
const ATMOSPHERE: f64 = 101_325.0;

pub type Outcome<T> = Result<T, String>;

struct Species {
    name: String,
    /// NASA's seven coefficients for each range of temperatures, and where the ranges meet.
    ranges: Vec<[f64; 7]>,
    bounds: Vec<f64>,
    reference_pressure: f64,
}

pub struct Mechanism {
    species: Vec<Species>,
    reactions: Vec<Reaction>,
}

/// `value` as a message shows it.
fn shown(value: &Yaml) -> String {
    let mut text = String::new();
    match value.is_badvalue() || YamlEmitter::new(&mut text).dump(value).is_err() {
        true => "a missing entry".into(),
        false => format!("`{}`", Vec::from_iter(text.split_whitespace().skip(1)).join(" ")),
    }
}

fn number(value: &Yaml) -> Outcome<f64> {
    let found = value.as_f64().or(value.as_i64().map(|whole| whole as f64)).or_else(|| value.as_str()?.parse().ok());
    found.filter(|number| number.is_finite()).ok_or_else(|| format!("{} is not a finite number", shown(value)))
}

/// A name, which YAML may have taken for a number.
fn name(value: &Yaml) -> Outcome<String> {
    match value {
        Yaml::String(text) | Yaml::Real(text) => Ok(text.clone()),
        Yaml::Integer(whole) => Ok(whole.to_string()),
        _ => Err(format!("{} is not a name", shown(value))),
    }
}

/// The entry of a `mapping` that must be there.
fn field<'a>(mapping: &'a Yaml, key: &str) -> Outcome<&'a Yaml> {
    Some(&mapping[key]).filter(|value| !value.is_badvalue()).ok_or_else(|| format!("`{key}` is missing"))
}

fn list(value: &Yaml) -> Outcome<&[Yaml]> {
    value.as_vec().map(Vec::as_slice).ok_or_else(|| format!("{} is not a list", shown(value)))
}

/// The items of one section of the `file`, each with its units.
fn section<'a>(file: &'a Yaml, name: &str) -> Outcome<Vec<(&'a Yaml, Units)>> {
    if file[name].is_badvalue() && name.contains('/') {
        return Err(format!("the section `{name}` is in another file, which is not supported"));
    }
    let (mut units, mut items) = (Units::DEFAULT.within(file)?, list(field(file, name)?)?);
    // A first item that has only units gives those of the others.
    if let Some(first) =
        items.first().filter(|item| !item["units"].is_badvalue() && item.as_hash().is_some_and(|own| own.len() == 1))
    {
        (units, items) = (units.within(first)?, &items[1..]);
    }
    items.iter().map(|item| Ok((item, units.within(item)?))).collect()
}

/// The sections that a phase's `choice` of species or reactions names, each with what it takes of that.
fn choices<'a>(choice: &'a Yaml, default: &str) -> Outcome<Vec<(String, &'a Yaml)>> {
    match choice.as_vec().filter(|items| items.iter().all(Yaml::is_hash)) {
        Some(items) => {
            items.iter().flat_map(Yaml::as_hash).flatten().map(|(section, rule)| Ok((name(section)?, rule))).collect()
        }
        None => Ok(vec![(default.into(), choice)]),
    }
}

impl Species {
    fn new(name: String, entry: &Yaml, units: Units) -> Outcome<Self> {
        let thermo = field(entry, "thermo")?;
        if thermo["model"].as_str() != Some("NASA7") {
            return Err(format!("its thermodynamics are {}, but only NASA7 is supported", shown(&thermo["model"])));
        }
        let coefficients = |range: &Yaml| -> Outcome<[f64; 7]> {
            let numbers = list(range)?.iter().map(number).collect::<Outcome<Vec<_>>>()?;
            numbers.try_into().map_err(|_| "a range of NASA7 needs seven coefficients".into())
        };
        let ranges = list(field(thermo, "data")?)?.iter().map(coefficients).collect::<Outcome<Vec<_>>>()?;
        let ends =
            list(field(thermo, "temperature-ranges")?)?.iter().map(Units::temperature).collect::<Outcome<Vec<_>>>()?;
        if ranges.is_empty() || ends.len() != ranges.len() + 1 || !ends.is_sorted() {
            return Err("its temperatures must rise, and be one more than its lists of coefficients".into());
        }
        let reference_pressure = match &thermo["reference-pressure"] {
            Yaml::BadValue => ATMOSPHERE,
            given => units.within(thermo)?.pressure(given)?,
        };
        Ok(Self { name, bounds: ends[1..ranges.len()].to_vec(), ranges, reference_pressure })
    }

    fn all_of(file: &Yaml, phase: &Yaml) -> Outcome<Vec<Self>> {
        let mut all = Vec::<Self>::new();
        for (source, rule) in choices(&phase["species"], "species")? {
            let entries = section(file, &source)?;
            let names = entries.iter().map(|(entry, _)| name(field(entry, "name")?)).collect::<Outcome<Vec<_>>>()?;
            let is_all = rule.is_badvalue() || rule.as_str() == Some("all");
            for wanted in if is_all { names.clone() } else { list(rule)?.iter().map(name).collect::<Outcome<_>>()? } {
                let found = Vec::from_iter(names.iter().zip(&entries).filter(|(name, _)| **name == wanted));
                let (&[(_, &(entry, units))], false) = (&found[..], all.iter().any(|known| known.name == wanted))
                else {
                    return Err(format!(
                        "the species `{wanted}` must stand once in the phase, and once in the section `{source}`"
                    ));
                };
                all.push(
                    Self::new(wanted.clone(), entry, units)
                        .map_err(|cause| format!("in the species `{wanted}`, {cause}"))?,
                );
            }
        }
        Ok(all)
    }
}

impl Mechanism {
    /// The first ideal gas of a file.
    pub fn read(source: impl Read) -> Outcome<Self> {
        let documents = YamlDecoder::read(source).decode().map_err(|error| match error {
            LoadError::IO(error) => error.to_string(),
            LoadError::Scan(error) => error.to_string(),
            LoadError::Decode(cause) => cause.into_owned(),
        })?;
        let file = documents.first().ok_or("the file is empty")?;
        let phases = list(field(file, "phases")?)?;
        let phase = phases
            .iter()
            .find(|phase| phase["thermo"].as_str() == Some("ideal-gas"))
            .ok_or("no phase is an `ideal-gas`")?;
        let mut mechanism = Self { species: Species::all_of(file, phase)?, reactions: Vec::new() };
        match (phase["kinetics"].as_str(), &phase["reactions"]) {
            (Some("gas" | "bulk"), _) => {}
            (Some("none"), Yaml::BadValue) => return Ok(mechanism),
            (None, Yaml::BadValue) if file["reactions"].is_badvalue() => return Ok(mechanism),
            _ => {
                return Err(format!(
                    "the phase's kinetics are {}, but only `gas` is supported",
                    shown(&phase["kinetics"])
                ));
            }
        }
        let all = Yaml::String("all".into());
        let sources = match phase["reactions"].as_vec().filter(|items| !items.iter().all(Yaml::is_hash)) {
            Some(names) => names.iter().map(|section| Ok((name(section)?, &all))).collect::<Outcome<_>>()?,
            None => choices(&phase["reactions"], "reactions")?,
        };
        for (source, rule) in sources {
            let skips = match rule.as_str().or(rule.is_badvalue().then_some("all")) {
                Some("none") => continue,
                Some("all") => false,
                Some("declared-species") => true,
                _ => return Err(format!("{} is no rule for a phase's reactions", shown(rule))),
            };
            let skips = [skips, skips || phase["skip-undeclared-third-bodies"].as_bool() == Some(true)];
            for (entry, units) in section(file, &source)? {
                let equation = name(field(entry, "equation")?)?;
                let reaction = Reaction::new(&equation, entry, units, &mechanism, skips);
                mechanism.reactions.extend(reaction.map_err(|cause| format!("in the reaction `{equation}`, {cause}"))?);
            }
        }
        Ok(mechanism)
    }

    /// The numbers of species and of reactions.
    pub fn size(&self) -> [usize; 2] {
        [self.species.len(), self.reactions.len()]
    }

    /// The number of a species. Case counts only where it tells two apart.
    fn position(&self, name: &str) -> Option<usize> {
        let alike =
            Vec::from_iter((0..self.species.len()).filter(|&k| self.species[k].name.eq_ignore_ascii_case(name)));
        alike.iter().copied().find(|&k| alike.len() == 1 || self.species[k].name == name)
    }

    /// The mole fractions of a `mixture` such as `CH4:1, O2:2`.
    pub fn fractions(&self, mixture: &str) -> Outcome<Vec<f64>> {
        let (mut moles, mut rest) = (vec![0.0; self.species.len()], mixture.trim());
        // A name may hold a comma, but an amount may not.
        while !rest.is_empty() {
            let (name, after) =
                rest.split_once(':').ok_or_else(|| format!("`{rest}` needs a colon and an amount, as in `O2:2`"))?;
            let (amount, after) = after.trim_start().split_once([',', ' ']).unwrap_or((after.trim(), ""));
            let k =
                self.position(name.trim()).ok_or_else(|| format!("the mechanism has no species `{}`", name.trim()))?;
            let found = amount.parse::<f64>().ok().filter(|amount| (0.0..f64::INFINITY).contains(amount));
            moles[k] += found.ok_or_else(|| format!("the amount `{amount}` must be a number that is not negative"))?;
            rest = after.trim_start_matches([',', ' ']);
        }
        let total = Some(moles.iter().sum::<f64>()).filter(|&total| total > 0.0).ok_or("the mixture is empty")?;
        Ok(moles.into_iter().map(|own| own / total).collect())
    }
}

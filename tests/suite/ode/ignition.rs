//! The chemistry of the example `ignition`, held to Cantera. `FOLDWORK_TEST_MECHANISMS` names the folder `cantera/data` of its wheel.

#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../../examples/chemistry/mod.rs"]
mod chemistry;

use chemistry::Mechanism;

use super::*;
use crate::support::solver_reference;

const OWN: &str = include_str!("../../../examples/chemistry/chain.yaml");

fn ignite(dev: &Device, text: &[u8], mixture: &str, starts: &[f64], conditions: [f64; 2]) -> Vec<(f64, f64, Status)> {
    let mechanism = Mechanism::read(text).unwrap();
    let (starts, fractions) = (dev.array(starts).unwrap(), mechanism.fractions(mixture).unwrap());
    mechanism.ignitions(&chemistry::solver(), &starts, &fractions, conditions).to_vec().unwrap()
}

#[test]
fn delays_and_end_temperatures_are_canteras() {
    let Some(folder) = std::env::var_os("FOLDWORK_TEST_MECHANISMS") else {
        return assert!(!std::env::var("FOLDWORK_TEST_REQUIRE").is_ok_and(|kinds| kinds.contains("cantera")));
    };
    // With `FOLDWORK_TEST_ALL_MIXTURES` it takes every mixture and pressure, and else two of each mechanism.
    let stride = if std::env::var_os("FOLDWORK_TEST_ALL_MIXTURES").is_some() { 1 } else { 3 };
    for (k, case) in solver_reference("ignitions").into_iter().enumerate().step_by(stride) {
        let text = std::fs::read(std::path::Path::new(&folder).join(case["file"].as_str().unwrap())).unwrap();
        let column =
            |key: &str| Vec::from_iter(case["gases"].as_array().unwrap().iter().map(|gas| gas[key].as_f64().unwrap()));
        let conditions = ["pressure", "until"].map(|key| case[key].as_f64().unwrap());
        let run = |dev: &Device| ignite(dev, &text, case["mixture"].as_str().unwrap(), &column("start"), conditions);
        let found = run(&device::cpu());
        for (own, (delay, end)) in found.iter().zip(column("delay").into_iter().zip(column("end"))) {
            println!("{} {:.1e} {:.1e}", case["file"], own.0 / delay - 1.0, own.1 - end);
            assert!(
                own.2.is_ok() && (own.0 / delay - 1.0).abs() < 1e-3 && (own.1 - end).abs() < 0.02,
                "{own:?} {case}"
            );
        }
        if k == 0 {
            devices().iter().filter(|dev| dev.is_gpu()).for_each(|dev| assert_same(&run(dev), &found));
        }
    }
}

#[test]
fn a_file_is_read_as_editors_save_it() {
    let run = |text: &[u8]| ignite(&device::cpu(), text, "FUEL:2, AIR:1, INERT:3.76", &[1400.0], [1e5, 1.0]);
    let (found, windows) = (run(OWN.as_bytes()), format!("\u{feff}{}", OWN.replace('\n', "\r\n")));
    assert!(found[0].0 > 0.0 && found[0].1 > 1800.0);
    assert_same(&run(windows.as_bytes()), &found);
    assert_same(&run(&Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes))), &found);
}

#[test]
fn other_kinds_of_reaction_are_refused_by_name() {
    let refusal = |text: String| Mechanism::read(text.as_bytes()).err().expect("it should be refused");
    let falloff = "type: falloff, low-P-rate-constant: [1, 0, 0], high-P-rate-constant: [1, 0, 0]";
    for (equation, rest, name) in [
        ("FUEL <=> AIR", "type: pressure-dependent-Arrhenius", "pressure-dependent-Arrhenius"),
        ("FUEL <=> AIR", "type: Chebyshev", "Chebyshev"),
        ("FUEL (+M) <=> AIR (+M)", "type: chemically-activated", "chemically-activated"),
        ("FUEL (+M) <=> AIR (+M)", &format!("{falloff}, SRI: {{A: 1, B: 1, C: 1}}"), "SRI"),
        ("FUEL <=> SMOKE", "rate-constant: [1, 0, 0]", "SMOKE"),
    ] {
        let message = refusal(format!("{OWN}- {{equation: {equation}, {rest}}}\n"));
        assert!(message.contains(equation) && message.contains(&format!("`{name}`")), "{message}");
    }
    assert!(refusal(OWN.replacen("kinetics: gas", "note: gas", 1)).contains("kinetics"));
    assert!(refusal(OWN.replacen("NASA7", "NASA9", 1)).contains("NASA9"));
}

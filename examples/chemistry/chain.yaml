description: |-
  An imaginary fuel that burns by a branching chain. Its numbers are made up, but are of the sizes that real ones have.

units: {length: cm, quantity: mol, activation-energy: kJ/mol}

phases:
- name: chain
  thermo: ideal-gas
  kinetics: gas

species:
- name: FUEL
  composition: {H: 2}
  thermo: {model: NASA7, temperature-ranges: [200, 5000], data: [[3.3, 3.0e-4, 0, 0, 0, -1000, -3]]}
- name: AIR
  composition: {O: 2}
  thermo: {model: NASA7, temperature-ranges: [200, 5000], data: [[3.5, 4.0e-4, 0, 0, 0, -1060, 5]]}
- name: INERT
  composition: {N: 2}
  thermo: {model: NASA7, temperature-ranges: [200, 5000], data: [[3.4, 4.0e-4, 0, 0, 0, -1030, 4]]}
- name: RADICAL
  composition: {H: 1}
  thermo: {model: NASA7, temperature-ranges: [200, 5000], data: [[2.5, 0, 0, 0, 0, 25000, -0.5]]}
- name: PEROXIDE
  composition: {H: 1, O: 2}
  thermo: {model: NASA7, temperature-ranges: [200, 5000], data: [[4.5, 9.0e-4, 0, 0, 0, 0, 2]]}
- name: ASH
  composition: {H: 2, O: 1}
  thermo: {model: NASA7, temperature-ranges: [200, 5000], data: [[3.9, 1.0e-3, 0, 0, 0, -30000, 0]]}

reactions:
- equation: FUEL + AIR <=> RADICAL + PEROXIDE
  rate-constant: {A: 5.0e+13, b: 0, Ea: 235}
- equation: RADICAL + AIR + 3 FUEL => 3 RADICAL + 2 ASH
  rate-constant: {A: 1.0e+17, b: 0, Ea: 70}
  orders: {FUEL: 1}
  units: {length: m, quantity: kmol, time: hr}
- equation: RADICAL + AIR (+M) <=> PEROXIDE (+M)
  type: falloff
  low-P-rate-constant: {A: 5.0e+18, b: -1, Ea: 0}
  high-P-rate-constant: {A: 5.0e+13, b: 0, Ea: 0}
  Troe: {A: 0.5, T3: 100, T1: 5000}
  efficiencies: {ASH: 10}
- equation: PEROXIDE + RADICAL + FUEL => 2 ASH
  rate-constant: {A: 1.0e+19, b: 0, Ea: 0}
- equation: 2 RADICAL + M <=> FUEL + M
  type: three-body
  rate-constant: {A: 1.0e+18, b: -1, Ea: 0}
  efficiencies: {ASH: 10}

//! The derivatives of a program, by the floats of its sources.

use foldwork::__derive::{Handle, Ty};
use foldwork::prelude::*;
use foldwork::testing::first_difference;
use foldwork::{Result, Traced, pullback, pushforward};

use crate::program::{Program, Verdict};
use crate::step::{Arrays, Handling, Stored, handles};
use crate::table::with_element;

type Columns = Vec<Array<f64>>;

/// Each column of floats of `array`.
fn floats(array: &Stored) -> Columns {
    let column = |(k, ty): (usize, Ty)| {
        let number = move |x: Handle| match ty {
            Ty::F32 => Val::<f32>::from_handle(x).cast(),
            _ => Val::<f64>::from_handle(x),
        };
        ty.is_float().then(|| with_element!(array.0, T => array.typed::<T>().map(|x| number(handles(x)[k]))))
    };
    array.0.types().into_iter().enumerate().filter_map(column).collect()
}

/// `array`, with `floats` for its own. No kind has more than one column of them.
fn with_floats(array: &Stored, floats: &Array<f64>) -> Stored {
    with_element!(array.0, T => Stored::new(array.0, zip(array.typed::<T>(), floats).map(|(x, float)| {
        let mut own = handles(x).into_iter().zip(array.0.types()).map(|(own, ty)| match ty {
            Ty::F32 => float.cast::<f32>().handle(),
            Ty::F64 => float.handle(),
            _ => own,
        });
        <T as Element>::Val::from_handles(&mut || own.next().unwrap())
    })))
}

/// Numbers of either sign in the shapes of `arrays`, over a range of this `width`.
fn noise(seed: u64, width: f64, arrays: &Columns) -> Columns {
    let like = |(k, array): (usize, &Array<f64>)| {
        array.device().range(array.len()).map(|i| (Rng::new(seed, i, k).uniform::<f64>() - 0.5) * width)
    };
    arrays.iter().enumerate().map(like).collect()
}

fn read(arrays: &Columns) -> Result<Vec<f64>> {
    Ok(eval(arrays)?.iter().map(Array::to_vec).collect::<Result<Vec<_>>>()?.concat())
}

/// The Jacobian between the vector and the direction, by forward mode and by reverse mode, and the size of all their terms.
fn dot_products([vector, tangents, direction, slopes]: &[Vec<f64>; 4]) -> [f64; 3] {
    let terms = |a: &[f64], b: &[f64]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| a * b));
    let [forward, reverse] = [terms(vector, tangents), terms(direction, slopes)];
    [forward.iter().sum(), reverse.iter().sum(), forward.iter().chain(&reverse).map(|term| term.abs()).sum()]
}

impl Program {
    /// The floats of the outputs, if those of the sources are `given`. With them come the sources' own.
    fn floats(&self, dev: &Device, given: Option<&Columns>) -> [Columns; 2] {
        let (mut arrays, mut sources) = (Arrays(Vec::new()), Columns::new());
        for step in &self.steps {
            let operand = arrays.0.get(step.operand).cloned().flatten().filter(|_| !step.is_source());
            let mut array = step.on_device(dev, operand, &arrays).unwrap();
            if step.is_source()
                && let Some(own) = floats(&array).pop()
            {
                array = given.map_or(array.clone(), |given| with_floats(&array, &given[sources.len()]));
                sources.push(own);
            }
            if step.handling == Handling::Stored {
                array.store().unwrap();
            }
            arrays.0.push(Some(array));
        }
        [self.outputs.iter().flat_map(|&k| &arrays.0[k]).flat_map(floats).collect(), sources]
    }

    /// A vector and a direction, and their products with the Jacobian from either side.
    fn products(&self, dev: &Device, width: f64) -> Result<[Vec<f64>; 4]> {
        let ([_, x], f) = (self.floats(dev, None), |x: &Columns| self.floats(dev, Some(x))[0].clone());
        let ((y, back), direction) = (pullback(f, &x), noise(1, width, &x));
        let (vector, tangents) = (noise(2, width, &y), pushforward(f, &x, &direction).1);
        Ok([read(&vector)?, read(&tangents)?, read(&direction)?, read(&back(&vector))?])
    }

    /// Holds reverse mode to forward mode on the CPU, and both to the same bits on `dev`. It says whether there was a slope to hold.
    pub fn check_slopes(&self, cpu: &Device, dev: Option<&Device>) -> Result<bool, String> {
        if self.verdict != Verdict::Values {
            return Ok(false);
        }
        let found = |dev, width| {
            self.products(dev, width).map_err(|error| format!("on {dev}, its derivative fails: {error:?}"))
        };
        let want = found(cpu, 1.0)?;
        if let Some(dev) = dev
            && let Some(position) = first_difference(&found(dev, 1.0)?.concat(), &want.concat())
        {
            return Err(format!("on {dev}, its derivatives differ from the CPU's at {position}"));
        }
        let [forward, reverse, size] = dot_products(&want);
        let is_comparable = size < 1e30 && self.is_tame() && self.steps.iter().all(|step| step.is_associative());
        if is_comparable && (forward - reverse).abs() > 1e-4 * size + 1e-5 {
            // Both modes are linear, so whatever a scale changes is rounding. That is large where a derivative cancels.
            let mut rounding = 0f64;
            for width in [0.6, 0.7, 0.8, 0.9, 1.1, 1.2, 1.3] {
                let [ahead, back, _] = dot_products(&found(cpu, width)?).map(|product| product / (width * width));
                rounding = rounding.max((ahead - forward).abs() + (back - reverse).abs());
            }
            if (forward - reverse).abs() > 4.0 * rounding {
                return Err(format!("forward mode gives {forward:e}, and reverse mode {reverse:e}"));
            }
            return Ok(false);
        }
        Ok(is_comparable && size > 0.0)
    }
}

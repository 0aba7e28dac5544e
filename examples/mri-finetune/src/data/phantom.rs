//! Generated stand-ins for head scans, for when the real ones cannot be had.

use std::f32::consts::TAU;

use image::GrayImage;
use rand::{Rng, RngExt};

const SIDE: u32 = 160;

/// A slice of a head: skull, textured brain, two ventricles and, if asked, a bright lesion.
pub fn phantom(lesion: bool, rng: &mut impl Rng) -> GrayImage {
    let head = Ellipse {
        centre: [rng.random_range(-0.06..0.06), rng.random_range(-0.06..0.06)],
        radii: [rng.random_range(0.6..0.8), rng.random_range(0.75..0.92)],
        angle: rng.random_range(-0.25..0.25),
    };
    let (skull, brain) = (rng.random_range(0.5..1.0), rng.random_range(0.28..0.5));
    let ventricles = [-1.0, 1.0].map(|side: f32| Ellipse {
        centre: [side * rng.random_range(0.1..0.2), rng.random_range(-0.15..0.05)],
        radii: [rng.random_range(0.04..0.12), rng.random_range(0.15..0.35)],
        angle: side * rng.random_range(0.0..0.4),
    });
    let lesion = lesion.then(|| {
        let shape = Ellipse {
            centre: [rng.random_range(-0.45..0.45), rng.random_range(-0.45..0.45)],
            radii: [rng.random_range(0.07..0.25), rng.random_range(0.07..0.25)],
            angle: rng.random_range(0.0..TAU),
        };
        (shape, rng.random_range(0.1..0.45))
    });
    let waves: [[f32; 3]; 8] = std::array::from_fn(|_| {
        [rng.random_range(-16.0..16.0), rng.random_range(-16.0..16.0), rng.random_range(0.0..TAU)]
    });

    GrayImage::from_fn(SIDE, SIDE, |x, y| {
        let point = head.frame([x, y].map(|it| 2.0 * it as f32 / SIDE as f32 - 1.0));
        let wave =
            |[across, down, phase]: &[f32; 3]| (across * point[0] + down * point[1] + phase).sin();
        let mut level = match point[0].hypot(point[1]) {
            1.0.. => 0.0,
            0.92.. => skull,
            0.87.. => 0.1,
            _ if ventricles.iter().any(|ventricle| ventricle.contains(point)) => 0.1,
            _ => brain + 0.04 * waves.iter().map(wave).sum::<f32>(),
        };
        if let Some((shape, contrast)) = &lesion
            && shape.contains(point)
        {
            level = brain + contrast;
        }
        [(255.0 * (level + rng.random_range(-0.03..0.03))) as u8].into()
    })
}

struct Ellipse {
    centre: [f32; 2],
    radii: [f32; 2],
    angle: f32,
}

impl Ellipse {
    /// The point in coordinates in which this ellipse is the unit circle.
    fn frame(&self, point: [f32; 2]) -> [f32; 2] {
        let (x, y) = (point[0] - self.centre[0], point[1] - self.centre[1]);
        let (sin, cos) = self.angle.sin_cos();
        [(x * cos + y * sin) / self.radii[0], (y * cos - x * sin) / self.radii[1]]
    }

    fn contains(&self, point: [f32; 2]) -> bool {
        let [x, y] = self.frame(point);
        x.hypot(y) < 1.0
    }
}

//! Generated images of one noisy stroke each, to be sorted by the stroke's direction.

use std::sync::Arc;

use burn::data::dataloader::{DataLoader, DataLoaderBuilder, batcher::Batcher};
use burn::data::dataset::InMemDataset;
use burn::prelude::*;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

/// The height and width of an image.
pub const SIDE: usize = 12;
/// The step from pixel to pixel in a stroke of each class.
pub const DIRECTIONS: [(isize, isize); 4] = [(0, 1), (1, 0), (1, 1), (1, -1)];

/// One image and its class.
#[derive(Clone, Debug)]
pub struct Stroke {
    image: [[f32; SIDE]; SIDE],
    class: usize,
}

impl Stroke {
    fn draw(random: &mut ChaCha8Rng) -> Self {
        let mut image = [(); SIDE].map(|()| [(); SIDE].map(|()| random.random_range(-0.5..0.5)));
        let class = random.random_range(0..DIRECTIONS.len());
        let [row, column] = [(); 2].map(|()| random.random_range(3..SIDE - 3));
        let (down, right) = DIRECTIONS[class];
        for offset in -3..=3 {
            image[row.strict_add_signed(offset * down)]
                [column.strict_add_signed(offset * right)] += 1.0;
        }
        Self { image, class }
    }
}

/// A batch of images and their classes.
#[derive(Clone, Debug)]
pub struct StrokeBatch {
    /// `[rows, SIDE, SIDE]`.
    pub images: Tensor<3>,
    /// `[rows]`.
    pub targets: Tensor<1, Int>,
}

burn_nystrom::batch!(StrokeBatch { images, targets });

struct StrokeBatcher;

impl Batcher<Stroke, StrokeBatch> for StrokeBatcher {
    fn batch(&self, items: Vec<Stroke>, device: &Device) -> StrokeBatch {
        let images = items.iter().map(|item| Tensor::<2>::from_data(item.image, device));
        let targets: Vec<i64> = items.iter().map(|item| item.class as i64).collect();
        StrokeBatch {
            images: Tensor::stack(images.collect(), 0),
            targets: Tensor::from_data(targets.as_slice(), device),
        }
    }
}

/// A source of batches.
pub type Loader = Arc<dyn DataLoader<StrokeBatch>>;

/// Shuffled batches of `count` images, which `seed` decides.
pub fn loader(count: usize, seed: u64, device: &Device) -> Loader {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let items = (0..count).map(|_| Stroke::draw(&mut random)).collect();
    let builder = DataLoaderBuilder::new(StrokeBatcher).batch_size(32).shuffle(seed);
    builder.set_device(device.clone()).build(InMemDataset::new(items))
}

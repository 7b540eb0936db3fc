// Generic code, a trait and a closure, over the standard library's own debug data.
use std::collections::{BTreeMap, HashMap};

mod shapes {
    pub trait Area {
        fn area(&self) -> u64;
    }
    pub struct Square(pub u64);
    impl Area for Square {
        #[inline(never)]
        fn area(&self) -> u64 {
            (0..self.0).map(|n| n.wrapping_mul(n) ^ 7).sum()
        }
    }
}

fn main() {
    use shapes::Area;
    let sides: HashMap<String, u64> = std::env::args().map(|a| (a.clone(), a.len() as u64)).collect();
    let areas: BTreeMap<_, _> = sides.iter().map(|(k, &n)| (shapes::Square(n).area(), k)).collect();
    println!("{:?}", areas);
}

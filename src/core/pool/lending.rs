//! Acquiring and releasing tensors.

use super::state::State;
use super::{Pool, block, supply};
use crate::abi::{FREEMEM, REFCOUNTED, RESIZABLE, RawStorage, RawTensor};
use crate::dtype::DType;
use crate::error::{Error, Escaped, Result};
use crate::geometry::request::Request;
use crate::handle::{self, Kind, Lender, Loan, Token};
use crate::heap::Attempt;
use crate::storage::{self, refcount};
use crate::tensor;
use std::ptr::null_mut;

/// The flags of a storage that nobody has tampered with.
pub(super) const PLAIN_STORAGE: u8 = REFCOUNTED | RESIZABLE | FREEMEM;

/// The fast path of [`try_acquire`]: a parked object and an idle buffer. It records no error.
#[inline(always)]
pub fn acquire_idle(token: Token, dtype: DType, sizes: &[i64]) -> Option<Token> {
    let multiply = |count: i64, &size: &i64| count.checked_mul(size).filter(|_| size > 0);
    let count = sizes.iter().try_fold(1, multiply).filter(|_| !sizes.is_empty())?;
    let bytes = count.checked_mul(dtype.size() as i64)? as usize;
    let mut state = Pool::find(token)?.state.lock();
    let loan = state.loans.next_parked().filter(|_| state.token == token)?;
    let (tensor, bin) = (loan.tensor(), state.best_fit(bytes)?);
    // SAFETY: parked tensors and idle buffers are the pool's, and a search returned the bin.
    unsafe {
        let storage = block::at((*bin).top()).storage;
        if storage.is_null() || !tensor::has_room(tensor, sizes.len()) {
            return None;
        }
        block::at(state.bins.pop(bin)).storage = null_mut();
        (*storage).size = count as isize;
        ((*tensor).storage, (*tensor).offset, (*tensor).dims) = (storage, 0, sizes.len() as i32);
        let (to_sizes, to_strides, mut stride) = ((*tensor).size, (*tensor).stride, 1);
        for (dim, &size) in sizes.iter().enumerate().rev() {
            // Volatile, or this loop of a few steps gets unrolled, at a greater cost.
            to_sizes.add(dim).write_volatile(size);
            to_strides.add(dim).write(stride);
            stride *= size;
        }
    }
    Some(open(&mut state, loan, dtype))
}

#[inline(always)]
fn open(state: &mut State, loan: Loan, dtype: DType) -> Token {
    state.loans.open_next();
    state.counts.acquires += 1;
    loan.open(dtype)
}

/// One attempt at a contiguous tensor, and its handle.
pub fn try_acquire(
    token: Token,
    dtype: DType,
    shape: Request<'_>,
    attempt: Attempt,
) -> Result<Token> {
    let (pool, count) = (Pool::resolve(token)?, shape.length(0)? as isize);
    let bytes = dtype.bytes(count)?;
    // SAFETY: the storage is as long as the shape needs, and each object has one owner throughout.
    unsafe {
        // The shape is read before anything can call back and change it.
        let mut spare = tensor::try_new_owning(null_mut(), shape, attempt)?;
        let lent = supply::obtain(pool, Some(token), bytes, attempt).and_then(|block| {
            (*spare).storage = block::into_storage(block, count, attempt)?;
            let mut state = pool.lock_as(token)?;
            let loan = state.loans.next_or_new(pool.as_lender())?;
            let parked = loan.tensor();
            loan.set_tensor(std::mem::replace(&mut spare, parked));
            Ok(open(&mut state, loan, dtype))
        });
        tensor::release(spare);
        lent
    }
}

/// A reference that is dropped once the pool's lock is, as that may call foreign code.
#[must_use]
pub(super) enum Leftover {
    Nothing,
    Tensor(*mut RawTensor),
    Storage(*mut RawStorage),
}

impl Leftover {
    #[inline(always)]
    pub fn release(self) {
        #[inline(never)]
        fn release_any(leftover: Leftover) {
            // SAFETY: a leftover owns its reference.
            unsafe {
                match leftover {
                    Leftover::Nothing => {}
                    Leftover::Tensor(tensor) => tensor::release(tensor),
                    Leftover::Storage(storage) => storage::release(storage),
                }
            }
        }
        if !matches!(self, Leftover::Nothing) {
            release_any(self);
        }
    }
}

/// Ends an open loan of `pool`, and keeps its tensor and its buffer, each unless it is shared.
#[inline(always)]
pub(super) fn end_loan(pool: &'static Pool, state: &mut State, loan: Loan) -> Leftover {
    let tensor = loan.tensor();
    state.loans.close(loan);
    // SAFETY: the loan owned a reference to the tensor. An object with no other is ours alone.
    unsafe {
        if !loan.park()
            || (*tensor).flag != REFCOUNTED
            || refcount::get(&raw mut (*tensor).refcount) != 1
        {
            return Leftover::Tensor(discard(state, loan));
        }
        let storage = (&raw mut (*tensor).storage).replace(null_mut());
        if let Some(block) = block::of(storage)
            && refcount::get(&raw mut (*storage).refcount) == 1
            && block::pool(block).is_some_and(|owner| std::ptr::eq(owner, pool))
            && (*storage).flag == PLAIN_STORAGE
            && (*storage).data == block::at(block).bytes.data
            && !block::at(block).bytes.bin.is_null()
        {
            block::at(block).storage = storage;
            state.bins.push(block::at(block).bytes.bin, block);
            return Leftover::Nothing;
        }
        Leftover::Storage(storage)
    }
}

/// Gives up a parked loan, and returns its reference to its tensor.
#[cold]
pub(super) fn discard(state: &mut State, loan: Loan) -> *mut RawTensor {
    let tensor = loan.tensor();
    state.loans.remove(loan);
    loan.discard();
    tensor
}

/// Ends `tensor` if the pool lent it, and if the pool's handle is `token` when that is given.
#[inline(always)]
fn end_if_lent(pool: &'static Pool, token: Option<Token>, tensor: Token) -> bool {
    let mut state = pool.state.lock();
    let is_current = token.is_none_or(|token| token == state.token);
    let Some(loan) = Loan::find(pool.as_lender(), tensor).filter(|_| is_current) else {
        return false;
    };
    let leftover = end_loan(pool, &mut state, loan);
    drop(state);
    leftover.release();
    true
}

/// # Safety
/// `lender` came from [`Pool::as_lender`].
pub(super) unsafe fn take_back(lender: *const Lender, tensor: Token) -> bool {
    end_if_lent(&*lender.cast::<Pool>(), None, tensor)
}

#[inline(always)]
pub fn release(token: Token, tensor: Token) -> Result<()> {
    match Pool::find(token) {
        Some(pool) if end_if_lent(pool, Some(token), tensor) => Ok(()),
        _ => refuse_release(token, tensor),
    }
}

#[cold]
#[inline(never)]
fn refuse_release(token: Token, tensor: Token) -> Result<()> {
    let mut state = Pool::resolve(token)?.lock_as(token)?;
    state.counts.bad_releases += 1;
    Err(not_lent(&state, tensor))
}

#[cold]
pub(super) fn not_lent(state: &State, tensor: Token) -> Error {
    if handle::find::<RawTensor>(Kind::Tensor, tensor).is_none() {
        return handle::bad_handle(Kind::Tensor, tensor);
    }
    let owner = if Loan::is_lent(tensor) { "another pool" } else { "no pool" };
    let name = Escaped(state.name.as_bytes());
    crate::error!(BadHandle, "the tensor {tensor:#x} belongs to {owner}, not to \"{name}\"")
}

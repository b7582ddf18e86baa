//! Devices that the program registers.

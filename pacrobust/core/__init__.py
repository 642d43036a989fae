"""What components and the engine share: interfaces, data, the threat and the device."""

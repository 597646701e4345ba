module: "sluice.local/config"
language: version: "v0.16.0"

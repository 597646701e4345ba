package policy

// A proposal needs no grant, so there are no effects to declare.
effects: {}

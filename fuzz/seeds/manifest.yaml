base: &base
  model: model.pb
  checkpoint: weights\model.ckpt
  input_get: get_random
  rtol: 1e-3
  atol: 0.5
  disabled: false
everything:
  <<: [*base]
  url: file:///model.tar.gz
  sha256: 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  model_type: saved_model
  tag: [serve, "a,b"]
  signature_def: predict
  feeds: in.npz
  expected: out.npz
  inputs:
    "x:0": [1, 2]
    y: {shape: [3], input_get: get_ramp}
    z: {value: &list [[1, 2.5], [true, "text"]]}
    w: np.ones(3)
  more_inputs: {v: [*list, *list]}
  outputs: ["a:0", b]
  opset_constraints:
    onnx: {min: 13, max: 18, excluded: [15]}

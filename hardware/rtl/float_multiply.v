// A float32 product, 2 enabled cycles after its operands. Subnormal operands count as zeros.
module float_multiply (
    input  wire        clock,
    input  wire        enable,
    input  wire [31:0] a,
    input  wire [31:0] b,
    output wire [31:0] result
);
  localparam [9:0] BIAS = 10'd127;

  wire any_zero = (a[30:23] == 8'h00) | (b[30:23] == 8'h00);
  wire any_special = (a[30:23] == 8'hFF) | (b[30:23] == 8'hFF);
  wire any_nan = (a[30:0] > 31'h7F800000) | (b[30:0] > 31'h7F800000);

  reg [47:0] product;  // In [1, 4), with the point after bit 46.
  reg [ 9:0] exponent;
  reg sign, zero, infinite, nan;

  always @(posedge clock)
    if (enable) begin
      product <= {1'b1, a[22:0]} * {1'b1, b[22:0]};
      exponent <= {2'd0, a[30:23]} + {2'd0, b[30:23]} - BIAS;
      sign <= a[31] ^ b[31];
      zero <= any_zero;
      infinite <= any_special;
      nan <= any_nan | (any_special & any_zero);
    end

  wire [46:0] normalised = product[46:0] << !product[47];

  float_round round (
      .clock(clock),
      .enable(enable),
      .sign(sign),
      .exponent(exponent + {9'd0, product[47]}),
      .fraction(normalised[46:24]),
      .half(normalised[23]),
      .sticky(|normalised[22:0]),
      .zero(zero),
      .infinite(infinite),
      .nan(nan),
      .result(result)
  );
endmodule

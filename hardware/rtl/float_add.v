// A float32 sum, 4 enabled cycles after its operands. Subnormal operands count as zeros.
// A register's suffix is the stage that writes it. Other values are variables inside their stage, which
// simulates a fifth faster than wires do.
module float_add (
    input  wire        clock,
    input  wire        enable,
    input  wire [31:0] a,
    input  wire [31:0] b,
    output wire [31:0] result
);
  // Stage 1 orders the operands by magnitude. If there is a NaN or an infinity, it comes first.
  reg [31:0] larger_1, smaller_1;

  always @(posedge clock)
    if (enable) begin : order
      reg [31:0] exchange;
      exchange = (a ^ b) & {32{b[30:0] > a[30:0]}};
      larger_1  <= a ^ exchange;
      smaller_1 <= b ^ exchange;
    end

  // Stage 2 aligns and adds. Three extra bits are enough to round as if the sum were exact, provided that
  // the last one records whether anything was shifted past it.
  reg [27:0] sum_2;  // In [0, 4), with the point after bit 26.
  reg [ 7:0] exponent_2;
  reg sign_2, subtract_2, nan_2;

  always @(posedge clock)
    if (enable) begin : add
      reg subtract;
      reg [7:0] distance;
      reg [57:0] shifted;
      reg [27:0] aligned;
      subtract = larger_1[31] ^ smaller_1[31];
      distance = larger_1[30:23] - smaller_1[30:23];
      shifted = {1'b1, smaller_1[22:0], 34'd0} >> distance[4:0];
      aligned = {1'b0, shifted[57:32], |shifted[31:0]};
      if (smaller_1[30:23] == 8'd0 || distance > 8'd31) aligned = 28'd0;
      sum_2 <= {2'b01, larger_1[22:0], 3'd0} + (aligned ^ {28{subtract}}) + {27'd0, subtract};
      exponent_2 <= larger_1[30:23];
      sign_2 <= larger_1[31];
      subtract_2 <= subtract;
      nan_2 <= (larger_1[30:0] > 31'h7F800000) | ((smaller_1[30:23] == 8'hFF) & subtract);
    end

  // Stage 3 brings the leading one to the top, by a binary search. Its last two steps can go either way, and
  // have no `if` that a simulating processor would mispredict.
  reg [26:0] normalised_3;
  reg [ 9:0] exponent_3;
  reg sign_3, zero_3, infinite_3, nan_3;

  always @(posedge clock)
    if (enable) begin : normalise
      reg [27:0] digits;
      reg [4:0] distance;
      reg zero;
      digits = sum_2;
      distance = 5'd0;
      if (digits[27:12] == 0) begin digits = digits << 16; distance[4] = 1'b1; end
      if (digits[27:20] == 0) begin digits = digits << 8; distance[3] = 1'b1; end
      if (digits[27:24] == 0) begin digits = digits << 4; distance[2] = 1'b1; end
      distance[1] = digits[27:26] == 0;
      digits = digits << {distance[1], 1'b0};
      distance[0] = !digits[27];
      zero = (sum_2 == 28'd0) | (exponent_2 == 8'd0);
      normalised_3 <= digits[26:0] << distance[0];
      exponent_3 <= {2'd0, exponent_2} + 10'd1 - {5'd0, distance};
      sign_3 <= sign_2 & !(zero & subtract_2);  // x - x is +0.
      zero_3 <= zero;
      infinite_3 <= exponent_2 == 8'hFF;
      nan_3 <= nan_2;
    end

  float_round round (
      .clock(clock),
      .enable(enable),
      .sign(sign_3),
      .exponent(exponent_3),
      .fraction(normalised_3[26:4]),
      .half(normalised_3[3]),
      .sticky(|normalised_3[2:0]),
      .zero(zero_3),
      .infinite(infinite_3),
      .nan(nan_3),
      .result(result)
  );
endmodule

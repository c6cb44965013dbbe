// A float32 sum, 4 enabled cycles after its operands. Subnormal operands count as zeros.
// A register's suffix is the stage that writes it.
module float_add (
    input  wire        clock,
    input  wire        enable,
    input  wire [31:0] a,
    input  wire [31:0] b,
    output wire [31:0] result
);
  // Stage 1 orders the operands by magnitude. If there is a NaN or an infinity, it comes first.
  wire [31:0] exchange = (a ^ b) & {32{b[30:0] > a[30:0]}};

  reg [31:0] larger_1, smaller_1;

  always @(posedge clock)
    if (enable) begin
      larger_1  <= a ^ exchange;
      smaller_1 <= b ^ exchange;
    end

  // Stage 2 aligns and adds. Three extra bits are enough to round as if the sum were exact, provided that
  // the last one records whether anything was shifted past it.
  wire subtract = larger_1[31] ^ smaller_1[31];
  wire [7:0] distance = larger_1[30:23] - smaller_1[30:23];
  wire [56:0] shifted = {1'b1, smaller_1[22:0], 33'd0} >> distance[4:0];
  wire negligible = (smaller_1[30:23] == 8'd0) | (distance[7:5] != 3'd0);
  wire [27:0] aligned = negligible ? 28'd0 : {1'b0, shifted[56:31], |shifted[30:0]};

  reg [27:0] sum_2;  // In [0, 4), with the point after bit 26.
  reg [ 7:0] exponent_2;
  reg sign_2, subtract_2, nan_2;

  always @(posedge clock)
    if (enable) begin
      sum_2 <= {2'b01, larger_1[22:0], 3'd0} + (aligned ^ {28{subtract}}) + {27'd0, subtract};
      exponent_2 <= larger_1[30:23];
      sign_2 <= larger_1[31];
      subtract_2 <= subtract;
      nan_2 <= (larger_1[30:0] > 31'h7F800000) | ((smaller_1[30:23] == 8'hFF) & subtract);
    end

  // Stage 3 brings the leading one to the top, by a binary search whose answers spell the distance.
  wire        by_16 = sum_2[27:12] == 16'd0;
  wire [27:0] after_16 = sum_2 << {by_16, 4'd0};
  wire        by_8 = after_16[27:20] == 8'd0;
  wire [27:0] after_8 = after_16 << {by_8, 3'd0};
  wire        by_4 = after_8[27:24] == 4'd0;
  wire [27:0] after_4 = after_8 << {by_4, 2'd0};
  wire        by_2 = after_4[27:26] == 2'd0;
  wire [27:0] after_2 = after_4 << {by_2, 1'd0};
  wire        by_1 = !after_2[27];
  wire        zero = (sum_2 == 28'd0) | (exponent_2 == 8'd0);

  reg  [26:0] normalised_3;
  reg  [ 9:0] exponent_3;
  reg sign_3, zero_3, infinite_3, nan_3;

  always @(posedge clock)
    if (enable) begin
      normalised_3 <= after_2[26:0] << by_1;
      exponent_3 <= {2'd0, exponent_2} + 10'd1 - {5'd0, by_16, by_8, by_4, by_2, by_1};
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

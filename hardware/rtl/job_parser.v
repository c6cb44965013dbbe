// Finds jobs in the request stream, hands their payloads to the modules, and frames the results as replies.
// Both have the form: preamble, job id, module id, payload, checksum. docs/fpga.md has the protocol.
module job_parser (
    input wire clock,
    input wire reset,

    input  wire        request_valid,
    output reg         request_ready,
    input  wire [31:0] request_data,

    output reg         reply_valid,
    input  wire        reply_ready,
    output reg  [31:0] reply_data,

    // The job's module, and its answers: the lengths of its payloads, which are 0 if there is no such module.
    output reg  [31:0] module_id,
    input  wire [15:0] payload_words,
    input  wire [15:0] result_words,

    output wire        payload_valid,
    input  wire        payload_ready,
    output wire [31:0] payload_data,

    input  wire        result_valid,
    output wire        result_ready,
    input  wire [31:0] result_data,

    output wire busy
);
  localparam [31:0] PREAMBLE = 32'hE1E4C312;
  localparam [31:0] BAD_PREAMBLE = 32'hE3303001;
  localparam [31:0] UNKNOWN_MODULE = 32'hE3303002;
  localparam [31:0] BAD_CHECKSUM = 32'hE3303003;

  localparam [3:0] READ_PREAMBLE = 0, READ_JOB = 1, READ_MODULE = 2, WRITE_PREAMBLE = 3, WRITE_JOB = 4;
  localparam [3:0] WRITE_MODULE = 5, PAYLOAD = 6, CHECKSUM = 7, WRITE_BAD_CHECKSUM = 8;

  reg [3:0] state;
  reg [31:0] job_id, request_sum, reply_sum;
  reg [15:0] payload_left, results_left;

  wire known_module = payload_words != 0;
  wire corrupt = request_sum + request_data != 0;
  wire feeding = state == PAYLOAD && payload_left != 0;
  wire read = request_valid && request_ready;
  wire written = reply_valid && reply_ready;

  assign payload_valid = feeding && request_valid;
  assign payload_data = request_data;
  assign result_ready = state == PAYLOAD && reply_ready;
  assign busy = reply_valid;

  always @* begin
    case (state)
      READ_PREAMBLE, CHECKSUM: request_ready = reply_ready;
      READ_JOB, READ_MODULE: request_ready = 1'b1;
      default: request_ready = feeding && payload_ready;
    endcase
  end

  always @* begin
    case (state)
      READ_PREAMBLE: {reply_valid, reply_data} = {request_valid && request_data != PREAMBLE, BAD_PREAMBLE};
      WRITE_PREAMBLE: {reply_valid, reply_data} = {1'b1, known_module ? PREAMBLE : UNKNOWN_MODULE};
      WRITE_JOB: {reply_valid, reply_data} = {1'b1, job_id};
      WRITE_MODULE: {reply_valid, reply_data} = {1'b1, module_id};
      PAYLOAD: {reply_valid, reply_data} = {result_valid, result_data};
      // The results have left before the request's checksum arrives. Spoiling ours takes them back.
      CHECKSUM: {reply_valid, reply_data} = {request_valid, {31'd0, corrupt} - reply_sum};
      WRITE_BAD_CHECKSUM: {reply_valid, reply_data} = {1'b1, BAD_CHECKSUM};
      default: {reply_valid, reply_data} = 33'd0;
    endcase
  end

  always @(posedge clock)
    if (reset) state <= READ_PREAMBLE;
    else
      case (state)
        READ_PREAMBLE: if (read && request_data == PREAMBLE) state <= READ_JOB;
        READ_JOB: if (read) state <= READ_MODULE;
        READ_MODULE: if (read) state <= WRITE_PREAMBLE;
        WRITE_PREAMBLE: if (written) state <= known_module ? WRITE_JOB : READ_PREAMBLE;
        WRITE_JOB: if (written) state <= WRITE_MODULE;
        WRITE_MODULE: if (written) state <= PAYLOAD;
        // Every module needs its whole payload to give its last result.
        PAYLOAD: if (written && results_left == 1) state <= CHECKSUM;
        CHECKSUM: if (read) state <= corrupt ? WRITE_BAD_CHECKSUM : READ_PREAMBLE;
        default: if (written) state <= READ_PREAMBLE;
      endcase

  // The sums leave out the preamble.
  always @(posedge clock) begin
    if (read) request_sum <= state == READ_PREAMBLE ? 32'd0 : request_sum + request_data;
    if (written) reply_sum <= state == WRITE_PREAMBLE ? 32'd0 : reply_sum + reply_data;
    if (state == READ_JOB) job_id <= request_data;
    if (state == READ_MODULE) module_id <= request_data;
    if (state == PAYLOAD) begin
      if (read) payload_left <= payload_left - 1'b1;
      if (written) results_left <= results_left - 1'b1;
    end else begin
      payload_left <= payload_words;
      results_left <= result_words;
    end
  end
endmodule

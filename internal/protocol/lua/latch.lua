-- The count-down latch, as Redisson's RCountDownLatch: a string with the count,
-- deleted at zero.
--
-- Keys, two for each call: the latch, and the stem of its side keys.
-- Arguments: 'single' or 'cluster', then three for each call: verb, call id, count.
-- Replies: set, 1 if it set the count and 0 if there was one; down and count,
--   the count; or {'error', text}.
--
-- Running a call twice is safe for five minutes: a change leaves its reply under
-- the call's id, and a second run returns that.

local function publish(key, message)
  local channel = 'redisson_countdownlatch__channel__{' .. key .. '}'
  if ARGV[1] ~= 'cluster' or type(redis.pcall('spublish', channel, message)) ~= 'number' then
    redis.pcall('publish', channel, message)
  end
end

local function serve(key, stem, verb, id, n)
  local earlier = verb ~= 'count' and redis.call('get', stem .. 'done:' .. id)
  if earlier then
    return tonumber(earlier)
  end
  local count = redis.call('get', key)
  if count and not (string.find(count, '^%d+$') and #count < 16 and redis.call('pttl', key) == -1) then
    error({err = 'WRONGTYPE the key is a string that is not a latch'})
  end

  local reply = tonumber(count) or 0
  if verb == 'count' then
    return reply
  elseif verb == 'set' then
    reply = count and 0 or 1
    if not count then
      redis.call('set', key, n)
      publish(key, '1')
    end
  elseif reply > 1 then
    reply = redis.call('decr', key)
  elseif count then
    reply = 0
    redis.call('del', key)
    publish(key, '0')
  end
  redis.call('set', stem .. 'done:' .. id, string.format('%d', reply), 'px', '300000')
  return reply
end

local replies = {}
for i = 1, #KEYS / 2 do
  local ok, reply = pcall(serve, KEYS[2 * i - 1], KEYS[2 * i], ARGV[3 * i - 1], ARGV[3 * i], ARGV[3 * i + 1])
  replies[i] = ok and reply or {'error', type(reply) == 'table' and reply.err or tostring(reply)}
end
return replies
